"""Workloads that check their own results keep them through attach, sampling and detach."""

import pytest

from harness.accounts import assert_adds_up, lost_ns, uses_bpf
from harness.fragile import FRAGILE, cycle
from harness.tolerance import SLACK

CYCLES = 15


@pytest.mark.parametrize("name", FRAGILE)
def test_cycles_change_no_result_of(box, name):
    box.serve()
    workload = FRAGILE[name](box)
    for _ in range(CYCLES):
        cycle(box, workload)
    assert workload.finish() == {}


def test_samples_inside_the_loader_and_the_unwinder_are_kept(box):
    stacks = box.profile(FRAGILE["storm"](box), 1.5)
    for job in ("allocate", "load", "throw_and_catch"):
        # Its stack goes on into the library that it called.
        inside = stacks.weight(lambda stack: job in stack[:-1] and "repeat_job" in stack)
        assert inside >= 0.05 * stacks.total, f"{job}:\n{stacks}"


def test_waits_are_not_cut_short_while_sampled(box):
    workload = FRAGILE["waiters"](box)
    stacks = box.profile(workload, 1.5)
    assert workload.measured == {}
    assert stacks.through("work") > 0.5 * stacks.total


def test_an_idle_target_sleeps_on(box):
    workload = box.workload("waiters", 0, 100)
    for _ in range(3):
        box.profd("attach", workload.pid)
        workload.step("alive")
        box.profctl("detach")
    assert workload.finish() == {}


@pytest.mark.parametrize("company", ["alone", "beside-worker"])
def test_a_target_that_closes_and_reuses_descriptors_keeps_its_data(box, company):
    box.serve()
    workload = box.workload("descriptors", company)
    for _ in range(CYCLES):
        cycle(box, workload)
    workload.finish()


@pytest.mark.parametrize("kind", ["coroutine", "stack-limit", "small-altstack", "late-altstack"])
def test_tight_stacks_do_not_overflow(box, kind):
    workload = box.workload("tight_stacks", kind)
    box.attach(workload)
    workload.step("alive")
    workload.run_for(0.4)
    box.profctl("detach")
    workload.finish()
    stacks = box.folded()
    assert stacks.through("cramped") >= 0.7 * stacks.total, stacks


@pytest.mark.parametrize("name, function", [("goroutines", "main.grow"),
                                            ("rust_threads", "sum_of_keys")])
def test_runtimes_with_their_own_signal_stacks(box, name, function):
    workload = box.workload(name)
    box.serve()
    for _ in range(5):
        cycle(box, workload)
    stacks = box.profile(workload, 0.8)
    assert stacks.through(function) >= 0.1 * stacks.total, stacks


def test_work_finishes_under_stacks_too_deep_to_walk_in_a_period(box):
    workload = box.workload("recursion", 3_000_000)
    workload.step("done")
    undisturbed_ns = workload.measured["cpu_ns"]
    box.profd("attach", workload.pid, "--rate", 10000)
    workload.step("done")
    box.profctl("stop")

    assert workload.finish()["cpu_ns"] < 2 * SLACK * undisturbed_ns
    stacks, ledger = assert_adds_up(box, workload.pid), box.ledger(workload.pid)
    assert stacks.through("bottom") > 0
    assert lost_ns(ledger, "truncated", "copy" if uses_bpf(ledger) else "deeper") > 0, ledger


def test_a_fork_longer_than_the_period_finishes(box):
    workload = box.workload("long_fork")
    box.attach(workload, "--rate", 10000)
    for _ in range(5):
        workload.step("alive")
    box.profctl("stop")
    workload.finish()
    assert assert_adds_up(box, workload.pid).through("fork_and_wait") > 0


def test_memory_above_a_coroutines_stack_may_go_at_any_moment(restricted):
    stacks = restricted.profile(restricted.workload("shifting_neighbour"), 3)
    assert stacks.through("in_coroutine") > 0.2 * stacks.total
