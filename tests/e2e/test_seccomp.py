"""A target under a seccomp filter lives."""

import pytest

from harness import procfs
from harness.accounts import assert_adds_up, lost_ns, uses_bpf


@pytest.mark.parametrize("kind", ["strict", "hardened"])
def test_a_filtered_target_gets_another_engine_or_a_refusal(box, kind):
    workload = box.workload("filtered", kind)
    result = box.profd("attach", workload.pid, check=False)
    workload.run_for(0.2)
    if result.returncode == 0:
        assert uses_bpf(box.ledger(workload.pid))
        assert box.folded().through("work") > 0
    else:
        assert result.returncode == 1 and "seccomp" in result.stderr
    workload.finish()


@pytest.mark.parametrize("kind, call", [("strict", "mmap"), ("hardened", "memfd_create")])
def test_root_is_told_which_call_a_filter_forbids(privileged, kind, call):
    workload = privileged.workload("filtered", kind)
    result = privileged.profd("attach", workload.pid, "--engine", "signal", check=False)
    assert result.returncode == 1 and f"forbids the agent's {call}" in result.stderr
    workload.finish()


def test_root_uses_signals_under_a_filter_that_allows_them(privileged):
    workload = privileged.workload("filtered", "service")
    stacks = privileged.profile(workload, 0.3, "--engine", "signal")
    assert stacks.through("work") >= 0.8 * stacks.total


def test_calls_of_the_heap_hooks_are_asked_for_only_with_heap(privileged):
    workload = privileged.workload("filtered", "no_futex")
    result = privileged.profd("attach", workload.pid, "--engine", "signal", "--heap", check=False)
    assert result.returncode == 1 and "forbids the agent's futex" in result.stderr
    assert privileged.profile(workload, 0.3, "--engine", "signal").through("work") > 0


def filter_after_attach(sandbox):
    workload = sandbox.workload("filtered", "late")
    sandbox.attach(workload)
    workload.step("filtered")
    workload.run_for(0.4)
    return workload


def test_a_later_filter_is_survived_through_detach(box):
    workload = filter_after_attach(box)
    box.profctl("detach")
    workload.run_for(0.1)
    workload.finish()
    stacks, ledger = assert_adds_up(box, workload.pid), box.ledger(workload.pid)
    assert stacks.sampled >= 0.8 * stacks.total or lost_ns(ledger, "unsampled", "seccomp") > 0


def test_a_later_filter_is_survived_through_the_death_of_profd(box):
    daemon = box.serve()
    workload = filter_after_attach(box)
    box.end(daemon)
    workload.run_for(0.2)
    assert procfs.fields(workload.pid)["Seccomp"] == "2"
    workload.finish()
