"""Stacks that go from Go to C and back."""

import platform
import re

import pytest

from harness import symbolizers
from harness.sandbox import WORKLOAD_SOURCES

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64",
                                reason="Go's changes of stack are followed only on x86-64")

LEVELS = {"main.caller", "c_thread", "c_outer", "main.callback", "main.spin", "c_inner"}
PATHS = {
    ("main.caller", "c_outer"),
    ("main.caller", "c_outer", "main.callback", "main.spin"),
    ("main.caller", "c_outer", "main.callback", "c_inner"),
    ("c_thread", "main.callback", "main.spin"),
    ("c_thread", "main.callback", "c_inner"),
}


@pytest.mark.parametrize("engine", ["signal", "bpf"])
def test_c_code_and_callbacks_have_all_their_callers(request, engine):
    box = request.getfixturevalue("privileged" if engine == "bpf" else "sandbox")
    box.run("go", "build", "-buildvcs=false", "-o", box.directory / "program",
            cwd=WORKLOAD_SOURCES / "cgo",
            env={"GOCACHE": str(symbolizers.BUILD / "go-cache"),
                 "CGO_CPPFLAGS": f"-D_GNU_SOURCE -I{WORKLOAD_SOURCES.parent.parent}"})
    stacks = box.profile(box.converse("./program"), 1, "--engine", engine)

    def path(stack):
        return tuple(name for name in stack if name in LEVELS)

    def is_whole(stack):
        return path(stack) in PATHS and re.fullmatch(r"runtime\.goexit|.*clone3?", stack[0])

    assert {path(stack) for stack in stacks.stacks if is_whole(stack)} == PATHS, stacks
    spinning = stacks.weight(lambda stack: stack[-1] in ("c_outer", "c_inner", "main.spin"))
    assert stacks.weight(is_whole) > 0.95 * spinning, stacks
