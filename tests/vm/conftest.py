"""These tests sample every process and change kernel settings, so they run only in a guest."""

import os

import pytest


@pytest.fixture(autouse=True)
def only_in_a_guest():
    if not os.environ.get("PROFD_IN_GUEST"):
        pytest.skip("runs only in the guest of `make vm-test`")
