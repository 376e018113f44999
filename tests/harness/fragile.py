"""The workloads that notice most of what a profiler can break, and what is done to them."""

import contextlib
import signal
import threading

from harness import procfs, traces

# Long enough for a few cycles.
KILL_WITHIN_S = 0.12

FRAGILE = {
    "storm": lambda sandbox: sandbox.workload("storm", sandbox.program("libsquares.so")),
    "registers": lambda sandbox: sandbox.workload("registers"),
    "rseq": lambda sandbox: sandbox.workload("rseq"),
    "waiters": lambda sandbox: sandbox.workload("waiters"),
}


def assert_runs_on(workload):
    procfs.wait_until(lambda: not traces.stopped_threads(workload.pid), "its threads to resume")
    workload.step("alive")


def cycle(sandbox, workload, samples=2, **sampling):
    """Attaches through a running daemon, takes samples, detaches, and sees the workload run on."""
    try:
        with sandbox.connect() as client:
            client.cycle(workload.pid, samples, **sampling)
        assert not traces.traced_threads(workload.pid) and not traces.stopped_threads(workload.pid)
    finally:
        workload.step("alive")  # if it has ended, this says why


def kill_daemon_at_random(sandbox, workload, chance, **sampling):
    """Starts a daemon, kills it somewhere in a run of cycles, and sees the workload run on."""
    daemon = sandbox.serve()
    with sandbox.connect() as client:
        killer = threading.Timer(chance.uniform(0, KILL_WITHIN_S), daemon.kill)
        killer.start()
        with contextlib.suppress(ConnectionError):
            while True:
                client.cycle(workload.pid, samples=1, **sampling)
        killer.join()
    assert daemon.wait(procfs.PATIENCE_S) == -signal.SIGKILL
    assert_runs_on(workload)
