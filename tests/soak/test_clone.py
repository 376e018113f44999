"""profd, built and installed from a clone that is then deleted."""

import os
import shutil

import pytest

from harness.installation import assert_profiles
from harness.sandbox import ROOT


def test_it_runs_without_its_source(sandbox, scaled):
    if scaled(10) < 10:
        pytest.skip("a build from nothing has no short form")
    clone, prefix = sandbox.directory / "clone", sandbox.directory / "prefix"
    sandbox.run("git", "clone", "--quiet", ROOT.as_uri(), clone)
    sandbox.run("make", "-s", f"-j{os.cpu_count()}", "-C", clone, "install", f"PREFIX={prefix}",
                timeout=1800)
    shutil.rmtree(clone)
    assert_profiles(sandbox, folder=prefix / "bin")
