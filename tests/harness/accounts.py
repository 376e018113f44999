"""Checks that a recording's time adds up."""

import pytest

from harness import procfs
from harness.folded import TRUNCATED, UNSAMPLED
from harness.tolerance import SLACK

# How close a total must come to the kernel's figure.
TOTAL_TOLERANCE = 0.02 * SLACK


def lost_ns(ledger, kind, phrase=""):
    """The time on the ledger's lines of that kind whose reason holds the phrase."""
    return sum(loss["time_ns"] for loss in ledger["losses"]
               if loss["kind"] == kind and phrase in loss["reason"].lower())


def assert_adds_up(sandbox, pid, kernel_s=None):
    """The stacks, the ledger and, if given, the test's own reading of the kernel's figure agree,
    and every loss has a reason. The recording must be over. Returns its stacks."""
    ledger = sandbox.ledger(pid)
    stacks = sandbox.folded("--pid", pid)
    period_ns = ledger["period_ns"]

    def about(time_ns):
        # A thread's time is only known to a period.
        return pytest.approx(time_ns, rel=TOTAL_TOLERANCE,
                             abs=period_ns * min(ledger["thread_count"] + 1, 10))

    assert not ledger["running"]
    if kernel_s is not None:
        assert ledger["kernel_ns"] == about(kernel_s * 1e9)
    assert ledger["sampled_ns"] + ledger["unsampled_ns"] == about(ledger["kernel_ns"])
    assert stacks.total * period_ns == about(ledger["kernel_ns"])
    assert stacks.through(UNSAMPLED) * period_ns == about(ledger["unsampled_ns"])
    assert stacks.through(TRUNCATED) * period_ns == about(ledger["truncated_ns"])
    assert lost_ns(ledger, "unsampled") == ledger["unsampled_ns"]
    assert lost_ns(ledger, "truncated") == ledger["truncated_ns"]
    assert all(loss["reason"] for loss in ledger["losses"])
    return stacks


def uses_bpf(ledger):
    return "bpf" in ledger["engine"].lower()


def process_rows(snapshot):
    """Each process of a snapshot as a dict, with the sum of its threads' `kernel_ns`."""
    table, threads = snapshot["processes"], snapshot["threads"]
    rows = [dict(zip(table, values), kernel_ns=0) for values in zip(*table.values())]
    for process, kernel_ns in zip(threads["process"], threads["kernel_ns"]):
        rows[process]["kernel_ns"] += kernel_ns
    return rows


def record_step(sandbox, workload, *options):
    """Records one step of a workload. Returns the checked stacks."""
    sandbox.profd("attach", workload.pid, *options)
    start_s = procfs.cpu_seconds(workload.pid)
    workload.step("done")
    kernel_s = workload.measured.get("all_ns", 0) / 1e9
    kernel_s = kernel_s or procfs.cpu_seconds(workload.pid) - start_s
    sandbox.profctl("stop")
    workload.finish()
    return assert_adds_up(sandbox, workload.pid, kernel_s)
