"""10,000 attach, sample, detach cycles and 1,000 kills of profd, divided among the workloads and
the two ways to run profd."""

import contextlib
import os
import random

import pytest

from harness import procfs, traces
from harness.fragile import FRAGILE, cycle, kill_daemon_at_random

CASES = 2 * len(FRAGILE)
FAULTS = ("eintr", "short_wait", "short_transfer", "errno_changed")


def assert_no_faults(name, workload, record_property):
    faults = workload.finish()
    if name == "waiters":
        for kind in FAULTS:
            record_property(kind, sum(faults[fault] for fault in faults if fault.startswith(kind)))
    assert faults == {}


def descriptor_count(pid):
    """The daemon keeps each library that it has seen open, once, whenever it first sees it."""
    names = []
    for fd in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            names.append(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return len(names) - len({name for name in names if ".so" in name})


@pytest.mark.parametrize("name", FRAGILE)
def test_cycles(box, name, scaled, record_property):
    daemon = box.serve()
    workload = FRAGILE[name](box)
    cycle(box, workload)
    descriptors = descriptor_count(daemon.pid)
    cycles = scaled(10_000 / CASES)
    for _ in range(cycles):
        cycle(box, workload)
        assert traces.timer_count(workload.pid) == 0
    record_property("cycles", cycles)
    assert_no_faults(name, workload, record_property)
    procfs.wait_until(lambda: descriptor_count(daemon.pid) <= descriptors,
                      "the daemon to close its descriptors")


@pytest.mark.parametrize("name", FRAGILE)
def test_kills(box, name, scaled, record_property):
    workload = FRAGILE[name](box)
    chance = random.Random()
    kills = scaled(1000 / CASES)
    for _ in range(kills):
        kill_daemon_at_random(box, workload, chance)
    box.serve()
    cycle(box, workload)
    record_property("kills", kills)
    assert_no_faults(name, workload, record_property)
