"""After a detach, the target is as it was."""

import signal
import subprocess

import pytest

from harness import procfs, traces
from harness.fragile import FRAGILE, cycle
from harness.sandbox import BUILD, Sandbox


@pytest.mark.parametrize("command", ["stop", "detach", "shutdown"])
@pytest.mark.parametrize("workload", [("shares", 3), ("masked", "blocked"), ("shares-static", 2)],
                         ids=lambda words: words[0])
def test_handlers_masks_and_timers_are_restored(box, workload, command):
    workload = box.workload(*workload)
    workload.run_for(0.05)
    before = traces.signal_state(workload.pid)
    box.attach(workload, "--engine", "signal")
    assert traces.signal_state(workload.pid) != before
    box.profctl(command)
    assert traces.signal_state(workload.pid) == before
    workload.finish()


def test_detach_while_the_signal_is_blocked_and_pending(box):
    workload = box.workload("masked", "open")
    box.attach(workload, "--engine", "signal", "--signal", "prof")
    with box.connect() as client:
        # Sooner than profd would open the mask again.
        workload.step("blocked")
        procfs.wait_until(lambda: int(procfs.fields(workload.pid)["SigPnd"], 16), "a signal")
        client.request("detach")
    assert not traces.handles(workload.pid, signal.SIGPROF)
    workload.step("open")
    workload.run_for(0.05)
    workload.finish()


def test_detach_waits_for_a_thread_that_the_kernel_holds_up(box):
    workload = box.workload("lifecycle", "long-vfork")
    before = traces.signal_state(workload.pid)
    box.attach(workload, "--engine", "signal")
    with box.connect() as client:
        workload.step()
        procfs.wait_until(lambda: procfs.children(workload.pid), "its child")
        client.request("detach")
    assert traces.signal_state(workload.pid) == before
    workload.expect("changed")
    workload.finish()


def test_cycles_leave_no_growing_mappings(box):
    box.serve()
    workload = FRAGILE["registers"](box)
    cycle(box, workload)
    before = traces.mapped_bytes(workload.pid), len(procfs.read(workload.pid, "maps").splitlines())
    for _ in range(20):
        cycle(box, workload)
    after = traces.mapped_bytes(workload.pid), len(procfs.read(workload.pid, "maps").splitlines())
    assert after == before
    workload.finish()


def test_two_daemons_attaching_at_once_place_one_agent_at_most(box):
    with Sandbox(box.restricted) as rival:
        daemons = (box, rival)
        for sandbox in daemons:
            sandbox.serve()
        for _ in range(5):
            workload = box.workload("shares")
            before = traces.signal_state(workload.pid)
            attaches = [sandbox.spawn(*sandbox.profd_command("attach", workload.pid),
                                      stderr=subprocess.DEVNULL) for sandbox in daemons]
            winners = [sandbox for sandbox, attach in zip(daemons, attaches) if attach.wait() == 0]
            procfs.wait_until(
                lambda: any(winner.ledger(workload.pid)["sample_count"] for winner in winners),
                "one of them to sample")
            workload.run_for(0.05)
            assert len(traces.shared_files(workload.pid)) <= 1
            assert traces.timer_count(workload.pid) <= 1
            for winner in winners:
                winner.profctl("detach", "--pid", workload.pid)
            assert traces.signal_state(workload.pid) == before
            workload.finish()


def test_a_second_attach_is_refused_and_the_first_goes_on(box):
    workload = box.workload("shares")
    box.attach(workload)
    uid = box.ledger(workload.pid)["uid"]
    again = box.profd("attach", workload.pid, check=False)
    assert again.returncode == 1 and "already" in again.stderr
    box.wait_for_samples(workload.pid, 50)
    assert box.ledger(workload.pid)["uid"] == uid
    workload.finish()


@pytest.mark.parametrize("ending", ["detached", "killed"])
def test_another_build_attaches_after_the_first(sandbox, ending):
    assert (BUILD / "agent.bin").read_bytes() != (BUILD / "other-agent/agent.bin").read_bytes()
    workload = sandbox.workload("shares", 2)
    workload.run_for(0.05)
    before = traces.signal_state(workload.pid)
    daemon = sandbox.serve()
    sandbox.attach(workload, "--engine", "signal")
    if ending == "detached":
        sandbox.profctl("detach")
    sandbox.end(daemon)

    sandbox.run(BUILD / "other-agent/profd", "attach", workload.pid, "--engine", "signal")
    sandbox.wait_for_samples(workload.pid, 50)
    assert len(traces.shared_files(workload.pid)) == 1
    sandbox.profctl("detach")
    assert traces.signal_state(workload.pid) == before
    assert sandbox.folded().through("sixty") > 0
    workload.finish()
