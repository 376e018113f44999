"""Checks that stacks reach their root."""

from harness.accounts import assert_adds_up
from harness.folded import TRUNCATED
from harness.tolerance import nearly_all


def is_whole(stack):
    """Judged by where it begins, and not by profd's own mark."""
    return (any(name.startswith("__libc_start_main") for name in stack[:2])
            or stack[0].startswith("libc.so") and len(stack) > 2 or "clone" in stack[0])


def assert_nearly_all_whole(sandbox, pid, samples=1000, *options):
    sandbox.profd("attach", pid, *options)
    sandbox.wait_for_samples(pid, samples)
    sandbox.profctl("stop")
    stacks = assert_adds_up(sandbox, pid)
    ledger = sandbox.ledger(pid)
    assert stacks.sampled >= nearly_all(0.95) * stacks.total, ledger
    assert stacks.through(TRUNCATED) <= 0.001 * stacks.sampled, ledger
    assert stacks.weight(is_whole) >= 0.999 * stacks.sampled, stacks
    return stacks
