"""Code that has no unwind data: assembly, and large programs that keep frame pointers."""

from harness.builds import compile_workload
from harness.folded import TRUNCATED


def test_assembly_has_its_callers(box):
    stacks = box.profile(box.workload("handwritten"), 0.2)
    path = ("main", "encode", "kernel", "subroutine")
    assert stacks.weight(lambda stack: stack[-4:] == path) > 0.8 * stacks.sampled, stacks
    assert not stacks.through(TRUNCATED), stacks


def test_a_large_stripped_program_is_walked_by_frame_pointers(sandbox):
    """Chromium is built so. The padding makes it too large for its control flow to be followed."""
    flags = "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fno-omit-frame-pointer"
    (sandbox.directory / "padding.c").write_text("".join(
        f"__attribute__((aligned(2048))) int f{i}(int (*g)(int)) {{ return g({i}) + 1; }}\n"
        for i in range(600)))
    program = compile_workload(sandbox, "shares", *flags, "-O0", "-s", "padding.c")
    stacks = sandbox.profile(sandbox.converse(program), 0.5)
    assert stacks.through("__libc_start_main") > 0.95 * stacks.sampled, stacks
    # Its time is in a few functions, at many more addresses.
    leaves = {stack[-1] for stack in stacks.stacks if stack[-1].startswith("shares+")}
    assert 1 <= len(leaves) <= 4, stacks
