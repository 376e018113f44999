"""The workloads' own checks do fail, under a profiler that is careless on purpose."""

import ctypes
import select
import signal

import pytest

from harness import procfs

libc = ctypes.CDLL(None)


def pester(workload):
    """Signals each thread but the main one."""
    for tid in procfs.tids(workload.pid)[1:]:
        libc.tgkill(workload.pid, tid, signal.SIGPROF)


def start(sandbox, flaw, *workload):
    library = sandbox.program("libcareless.so")
    return sandbox.workload(*workload, env={"LD_PRELOAD": str(library), "CARELESS": flaw})


def pester_for(workload, rounds):
    """Stops early if the workload has something to say."""
    for _ in range(rounds):
        pester(workload)
        if select.select([workload.process.stdout], [], [], 0.001)[0]:
            return


@pytest.mark.parametrize("flaw, workload, complaint", [
    ("red-zone", ["registers"], "red_zone"),
    ("vectors", ["registers"], "vectors"),
    ("flags", ["registers"], "flags"),
    ("rseq", ["rseq"], "counter == commits"),
    ("descriptor", ["descriptors", "alone"], "FAIL"),
    ("none", ["tight_stacks", "coroutine"], "CANARY"),
    ("none", ["tight_stacks", "stack-limit"], "CANARY"),
], ids=["red zone", "vectors", "flags", "rseq", "descriptor", "coroutine", "stack limit"])
def test_a_check_fails(sandbox, flaw, workload, complaint):
    workload = start(sandbox, flaw, *workload)
    pester_for(workload, 200)
    with pytest.raises(AssertionError, match=complaint):
        workload.finish()


def test_every_waiter_counts_its_faults(sandbox):
    workload = start(sandbox, "errno", "waiters")
    expected = {"short_transfer_in_pipe_write", "errno_changed_in_poll",
                *(f"eintr_in_{call}" for call in ("epoll_wait", "poll", "ppoll", "select",
                                                  "nanosleep", "futex", "sigtimedwait", "recv"))}

    def all_seen():
        pester_for(workload, 20)
        workload.step("alive")
        return expected <= set(workload.measured)

    procfs.wait_until(all_seen, "every kind of fault")
