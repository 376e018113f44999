"""The unit tests of a cross build, which cannot run where they were built."""

import pytest

from harness.sandbox import BUILD, ROOT

PROGRAMS = sorted(BUILD.glob("unit/test_*")) if BUILD.parent != ROOT else []


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_unit(sandbox, program):
    sandbox.run(program, cwd=ROOT)
