"""These tests sample every process and change kernel settings, so they run only in a guest."""

import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def only_in_a_guest():
    if not os.environ.get("PROFD_IN_GUEST"):
        pytest.skip("runs only in the guest of `make vm-test`")


@pytest.fixture
def setting():
    """Changes a sysctl for the length of a test."""
    old = {}

    def change(name, value):
        path = Path("/proc/sys/kernel", name)
        old.setdefault(path, path.read_text())
        path.write_text(str(value))

    yield change
    for path, value in old.items():
        path.write_text(value)
