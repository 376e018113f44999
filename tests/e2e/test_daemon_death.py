"""profd may be killed at any moment."""

import itertools
import os
import random
import signal
from pathlib import Path

import pytest

from harness import procfs, traces
from harness.fragile import FRAGILE, assert_runs_on, cycle, kill_daemon_at_random
from harness.tolerance import fewer


def wait_for_timers_to_go(pid):
    procfs.wait_until(lambda: traces.timer_count(pid) == 0, "the timers to disarm themselves")


def test_timers_disarm_themselves_and_a_new_daemon_can_attach(box):
    workload = box.workload("shares", 2)
    daemon = box.serve()
    box.attach(workload, "--engine", "signal")
    assert traces.timer_count(workload.pid) > 0
    box.end(daemon)
    wait_for_timers_to_go(workload.pid)
    stacks = box.profile(workload, 0.3)
    assert stacks.through("sixty") > 0


@pytest.mark.parametrize("name", FRAGILE)
def test_killed_at_random_moments_it_leaves_running(box, name):
    workload = FRAGILE[name](box)
    chance = random.Random()
    for _ in range(8):
        kill_daemon_at_random(box, workload, chance)
    box.serve()
    cycle(box, workload)
    assert workload.finish() == {}


def test_killed_after_any_ptrace_call_it_leaves_the_target_running(restricted):
    library = restricted.program("libdie_in_ptrace.so")
    for calls in itertools.count(1):
        workload = restricted.workload("registers")
        daemon = restricted.serve(env={"LD_PRELOAD": str(library), "DIE_AFTER_PTRACE": str(calls)})
        try:
            cycle(restricted, workload, samples=1)
            break
        except ConnectionError:
            assert daemon.wait(procfs.PATIENCE_S) == -signal.SIGKILL
        assert_runs_on(workload)
        wait_for_timers_to_go(workload.pid)
        successor = restricted.serve()
        cycle(restricted, workload, samples=1)
        restricted.end(successor)
        workload.finish()
    workload.finish()
    assert calls > 4, "an attach and a detach take more calls than this"


YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
needs_holder = pytest.mark.skipif(YAMA.exists() and YAMA.read_text() == "1\n",
                                  reason="under Yama an ordinary user's holder is only a thread")


@needs_holder
def test_killed_after_any_ptrace_call_it_cuts_no_wait_short(restricted):
    library = restricted.program("libdie_in_ptrace.so")
    workload = FRAGILE["waiters"](restricted)
    for calls in range(1, 100, 100 // fewer(33)):
        daemon = restricted.serve(env={"LD_PRELOAD": str(library), "DIE_AFTER_PTRACE": str(calls),
                                       "SPARE_HOLDER": "1"})
        with pytest.raises(ConnectionError), restricted.connect() as client:
            while True:
                client.cycle(workload.pid, samples=4)
        daemon.wait(procfs.PATIENCE_S)
        assert_runs_on(workload)
    assert workload.finish() == {}


@needs_holder
def test_the_daemon_outlives_its_holder(restricted):
    workload = restricted.workload("registers")
    daemon = restricted.serve()
    cycle(restricted, workload)
    holder, = procfs.children(daemon.pid, helpers=True)
    os.kill(holder, signal.SIGKILL)
    cycle(restricted, workload)
    workload.finish()


@pytest.mark.parametrize("stopped", ["before attach", "after attach"])
@pytest.mark.parametrize("ending", ["killed", "detached"])
def test_a_stopped_target_stays_stopped(box, stopped, ending):
    workload = FRAGILE["registers"](box)
    daemon = box.serve()
    if stopped == "after attach":
        box.attach(workload)
    os.kill(workload.pid, signal.SIGSTOP)
    procfs.wait_until(lambda: traces.is_stopped(workload.pid), "the target to stop")
    start_s = procfs.cpu_seconds(workload.pid)
    if stopped == "before attach":
        box.profd("attach", workload.pid)
    if ending == "detached":
        box.profctl("detach")
    box.end(daemon)

    procfs.wait_until(lambda: traces.is_stopped(workload.pid), "the target to be stopped still")
    assert procfs.cpu_seconds(workload.pid) - start_s < 0.01
    os.kill(workload.pid, signal.SIGCONT)
    assert_runs_on(workload)
    wait_for_timers_to_go(workload.pid)
    workload.finish()
