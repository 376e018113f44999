"""`make install`, and what an installed profd must be able to do."""

import os

from harness.folded import Folded
from harness.sandbox import BUILD, ROOT

LOOP = "i=0; while [ $i -lt 150000 ]; do i=$((i + 1)); done"


def make(sandbox, *words, **options):
    """In this checkout, with the programs as they are built."""
    return sandbox.run("make", "-s", "-C", ROOT, "-o", "all", f"BUILD={BUILD}", *words, **options)


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def assert_profiles(sandbox, *launcher, folder=""):
    """Records a shell at work and reads the result, with the programs in `folder`."""
    profd, profctl = (os.path.join(folder, name) for name in ("profd", "profctl"))
    saved = "/tmp/out.msgpack" if launcher else "out.msgpack"
    result = sandbox.run(*launcher, profd, "run", "-o", saved, "--", "bash", "-c", LOOP)
    assert "Hottest paths" in result.stderr
    stacks = Folded(sandbox.run(*launcher, profctl, "convert", saved, "--format", "folded").stdout)
    assert stacks.through("main", "execute_command_internal") > stacks.total / 2
    page = sandbox.run(*launcher, profctl, "convert", saved, "--format", "html").stdout
    assert "execute_command_internal" in page and "<script" in page
