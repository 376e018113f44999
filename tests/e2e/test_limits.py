"""Under any limit, and with any number of threads or stacks, the time still adds up."""

import signal

import pytest

from harness import procfs, traces
from harness.accounts import assert_adds_up, lost_ns
from harness.tolerance import assert_sixty_thirty_ten

MIB = 1 << 20


def record_crowd(sandbox, workload, threads, work_ms):
    """Records a step of `crowd`. Every worker must be there by name, with its CPU time."""
    sandbox.profd("attach", workload.pid)
    start_s = procfs.cpu_seconds(workload.pid)
    workload.step("done")
    kernel_s = procfs.cpu_seconds(workload.pid) - start_s
    sandbox.profctl("stop")
    assert traces.timer_count(workload.pid) == 0
    workload.finish()

    kernel_ns = sandbox.thread_times()
    missing = [name for name in (f"worker-{index}" for index in range(threads))
               if kernel_ns.get(name, 0) < 0.98 * work_ms * 1e6]
    assert not missing
    assert sandbox.ledger(workload.pid)["kernel_ns"] >= 0.98 * kernel_s * 1e9
    return assert_adds_up(sandbox, workload.pid)


def test_2000_threads_are_all_named_with_their_time(box):
    record_crowd(box, box.workload("crowd", 2000, 1), 2000, 1)


def test_threads_left_out_for_lack_of_timers_are_named(restricted):
    workload = restricted.workload("crowd", 8, 100)
    restricted.run("prlimit", "--pid", workload.pid, "--sigpending=3")
    record_crowd(restricted, workload, 8, 100)
    assert lost_ns(restricted.ledger(workload.pid), "unsampled", "pending signals") > 0


def test_a_target_that_locks_its_memory_under_a_low_limit(restricted):
    workload = restricted.workload("crowd", 16, 60, 1536)
    stacks = record_crowd(restricted, workload, 16, 60)
    left_out_ns = lost_ns(restricted.ledger(workload.pid), "unsampled", "memory")
    assert stacks.through("work") > 0
    assert stacks.through("work") / stacks.total + left_out_ns / (16 * 60e6) >= 0.7


@pytest.mark.parametrize("limit", ["nofile", "memlock"])
def test_a_limit_that_leaves_no_room_for_the_agent_is_named(restricted, limit):
    workload = restricted.workload("crowd", 2, 20, 1536)
    restricted.run("prlimit", "--pid", workload.pid, f"--{limit}=3")
    before = traces.signal_state(workload.pid)
    result = restricted.profd("attach", workload.pid, check=False)
    assert result.returncode == 1 and f"--{limit}" in result.stderr
    workload.step("done")
    assert traces.signal_state(workload.pid) == before
    workload.finish()


def test_a_daemon_with_few_descriptors(box):
    daemon = box.serve()
    box.run("prlimit", "--pid", daemon.pid, "--nofile=48")
    stacks = record_crowd(box, box.workload("crowd", 100, 15), 100, 15)
    assert stacks.through("work") > 0


def test_memory_levels_off_under_unique_stacks(box):
    cap_bytes = 2 * MIB
    daemon = box.serve("--max-memory", cap_bytes)
    workload = box.workload("unique_stacks", 1000)
    box.attach(workload)
    procfs.wait_until(lambda: lost_ns(box.ledger(workload.pid), "truncated", "memory"),
                      "the cap to be reached")
    at_cap_bytes = procfs.size_bytes(daemon.pid, "RssAnon")
    # Without the cap, these would take ten megabytes or more.
    box.wait_for_samples(workload.pid, box.ledger(workload.pid)["sample_count"] + 400)
    assert procfs.size_bytes(daemon.pid, "RssAnon") - at_cap_bytes <= cap_bytes
    box.profctl("stop")
    workload.finish()
    stacks = assert_adds_up(box, workload.pid)
    assert stacks.sampled >= 0.9 * stacks.total


def test_a_subscriber_that_stops_reading_costs_no_memory_and_no_samples(sandbox, daemon):
    workload = sandbox.workload("unique_stacks", 200)
    sandbox.attach(workload)
    sandbox.wait_for_samples(workload.pid, 200)
    workload.process.send_signal(signal.SIGSTOP)
    with sandbox.connect() as client:
        client.send("subscribe", interval_ms=100)
        other = sandbox.workload("shares")
        sandbox.attach(other)
        other.run_for(0.5)
        stalled_bytes = procfs.size_bytes(daemon.pid, "RssAnon")
        other.run_for(1.5)
        assert procfs.size_bytes(daemon.pid, "RssAnon") - stalled_bytes <= 2 * MIB
        sandbox.profctl("stop", "--pid", other.pid)
    stacks = assert_adds_up(sandbox, other.pid)
    assert stacks.sampled >= 0.95 * stacks.total


@pytest.mark.parametrize("manner", ["words", "noise", "ones"])
def test_a_target_that_scribbles_on_its_rings_spoils_nothing_else(sandbox, daemon, manner):
    scribbler, bystander = sandbox.workload("scribbler", manner), sandbox.workload("shares")
    sandbox.attach(scribbler, "--engine", "signal")
    sandbox.attach(bystander)
    scribbler.step("scribbling")
    assert scribbler.measured["bytes"] > 0
    bystander.run_for(0.8)
    for workload in (scribbler, bystander):
        sandbox.profctl("stop", "--pid", workload.pid)

    assert daemon.poll() is None
    stacks = assert_adds_up(sandbox, bystander.pid)
    assert stacks.through("main", "run_rounds") == stacks.sampled >= 0.9 * stacks.total
    assert_sixty_thirty_ten(stacks, sandbox.ledger(bystander.pid)["sample_count"])
    assert sandbox.profctl("report", "--pid", scribbler.pid).stdout
    bystander.finish()
