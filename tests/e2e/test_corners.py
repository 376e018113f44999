"""Less usual ways to use masks, handlers and stacks, in which a signal could do harm."""

import platform
import signal

import pytest

from harness import procfs
from harness.accounts import assert_adds_up, lost_ns
from harness.machine import MACHINE
from harness.sandbox import PYTHON


def foreign_signals_over(workload, cpu_s):
    workload.step("counted")
    workload.run_for(cpu_s)
    workload.step("counted")
    return workload.measured["foreign"]


def test_a_tick_that_waited_behind_a_mask_does_not_end_ppoll(restricted):
    workload = restricted.workload("mask_corners", "ppoll")
    restricted.profile(workload, 0.6)
    assert workload.measured["foreign"] <= (not MACHINE.RESTARTS_MASKED_WAITS)
    assert any("blocks signals" in note for note in restricted.ledger(workload.pid)["notes"])


def test_a_thread_that_takes_ticks_with_sigwait_loses_its_timer(restricted):
    workload = restricted.workload("mask_corners", "sigwait")
    restricted.profd("attach", workload.pid)
    procfs.wait_until(lambda: any("blocks signals" in note
                                  for note in restricted.ledger(workload.pid)["notes"]),
                      "profd to notice")
    procfs.wait_until(lambda: foreign_signals_over(workload, 0.2) == 0, "the ticks to end")
    restricted.profctl("stop")
    workload.finish()
    assert_adds_up(restricted, workload.pid)
    assert lost_ns(restricted.ledger(workload.pid), "unsampled", "blocked") > 0.15e9


def test_an_inherited_mask_is_closed_again(restricted):
    workload = restricted.workload("mask_corners", "inherit")
    mask = procfs.fields(workload.pid)["SigBlk"]
    restricted.attach(workload)
    workload.step()
    restricted.wait_for_samples(workload.pid, restricted.ledger(workload.pid)["sample_count"] + 20)
    restricted.profctl("detach")
    masks = [thread["SigBlk"] for thread in procfs.thread_fields(workload.pid).values()]
    assert masks == [mask] * 2


def test_other_threads_get_their_signals_while_one_mask_is_open(restricted):
    workload = restricted.workload("mask_corners", "quiet")
    restricted.attach(workload)
    workload.step("handled")
    restricted.profctl("detach")
    workload.step("handled")
    workload.finish()


def test_a_thread_that_is_armed_in_a_handler_keeps_the_alternate_stack(restricted):
    workload = restricted.workload("handler_corners", "inside")
    restricted.attach(workload)
    workload.step("intact")
    restricted.profctl("detach")
    workload.finish()
    assert restricted.folded().through("cramped") > 0


def test_the_programs_handlers_get_their_stack_back(restricted):
    workload = restricted.workload("handler_corners", "big")
    restricted.attach(workload)
    restricted.profctl("detach")
    workload.step("counted")
    workload.finish()


def test_profd_gives_way_to_a_handler_that_calls_the_agents(restricted):
    workload = restricted.workload("handler_corners", "chain")
    restricted.attach(workload)
    procfs.wait_until(lambda: foreign_signals_over(workload, 0.1) == 0, "profd to notice")
    ledger = restricted.ledger(workload.pid)
    restricted.wait_for_samples(workload.pid, ledger["sample_count"] + 10)
    assert restricted.ledger(workload.pid)["engine"] == "signal (SIGPROF)"
    workload.finish()


def test_a_garbage_collector_finds_what_is_in_registers(restricted):
    restricted.serve()
    workload = restricted.workload("handler_corners", "roots")
    with restricted.connect() as client:
        for _ in range(20):
            client.cycle(workload.pid, 1)
    workload.finish()


@pytest.mark.skipif(tuple(map(int, platform.release().split(".")[:2])) < (6, 4),
                    reason="ptrace shows system call user dispatch from Linux 6.4 on")
def test_a_target_that_intercepts_its_system_calls_is_refused(restricted):
    workload = restricted.workload("handler_corners", "dispatch")
    result = restricted.profd("attach", workload.pid, check=False)
    assert result.returncode == 1 and "intercepts its own system calls" in result.stderr
    workload.finish()


def test_a_mapping_is_not_taken_for_a_stack_because_it_holds_one(restricted):
    workload = restricted.workload("merged_stack")
    restricted.attach(workload)
    workload.step()
    workload.run_for(0.3)
    restricted.profctl("detach")
    workload.finish()
    stacks = restricted.folded()
    assert stacks.through("coroutine_main") == stacks.sampled > 0


def test_a_limit_of_profds_own_is_named_at_once(restricted):
    workload = restricted.workload("shares")
    result = restricted.run("prlimit", "--fsize=1000000", restricted.program("launch"),
                            *restricted.profd_command("attach", workload.pid, "-d", "5s"),
                            check=False)
    assert result.returncode == 1 and "ulimit -f" in result.stderr
    workload.finish()


def test_children_that_the_kernel_forgets_are_mentioned(restricted):
    script = f"""
import os, signal, time
signal.signal({signal.SIGCHLD}, signal.SIG_IGN)
for _ in range(10):
    if os.fork() == 0:
        time.sleep(0.05)
        os._exit(0)
    time.sleep(0.03)
"""
    result = restricted.profd("run", "-o", "profile.msgpack", "--", PYTHON, "-c", script)
    assert "ignores SIGCHLD" in " ".join(result.stderr.split())
