"""Scales the soak, and prints what it counted."""

import math
import os

import pytest


@pytest.fixture
def scaled():
    """A function that multiplies a count by SOAK_SCALE, and rounds it up."""
    return lambda count: math.ceil(count * float(os.environ.get("SOAK_SCALE", "1")))


def pytest_terminal_summary(terminalreporter):
    for outcome in ("passed", "failed"):
        for report in terminalreporter.getreports(outcome):
            if report.when == "call" and report.user_properties:
                counts = ", ".join(f"{name} {value}" for name, value in report.user_properties)
                terminalreporter.write_line(f"{report.head_line}: {counts}")
