"""The kernel's view of a process, and waiting for it to change."""

import ctypes
import os
import re
import time
from pathlib import Path

PATIENCE_S = float(os.environ.get("TEST_PATIENCE_S", "60"))
# How much longer everything takes than on real hardware.
SLOWDOWN = float(os.environ.get("TEST_SLOWDOWN", "1"))

_libc = ctypes.CDLL(None)


def wait_until(condition, what, timeout_s=PATIENCE_S):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.02)
    return value


def read(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text(errors="replace")


def fields(pid, name="status"):
    """A file of `Key: value` lines, such as status or smaps_rollup."""
    pairs = (line.partition(":") for line in read(pid, name).splitlines())
    return {key: value.strip() for key, _, value in pairs}


def size_bytes(pid, key, name="status"):
    return int(fields(pid, name)[key].split()[0]) * 1024


def tids(pid):
    return sorted(int(tid) for tid in os.listdir(f"/proc/{pid}/task"))


def each_thread(pid, reader):
    """`reader(pid, "task/TID")` by tid, for the threads that live long enough to be read."""
    values = {}
    for tid in tids(pid):
        try:
            values[tid] = reader(pid, f"task/{tid}")
        except (FileNotFoundError, ProcessLookupError):
            continue
    return values


def thread_fields(pid):
    return each_thread(pid, lambda pid, task: fields(pid, f"{task}/status"))


def children(pid, helpers=False):
    """Without the process that makes a profd's ptrace calls, unless `helpers`."""
    def is_helper(child):
        try:
            return read(child, "comm") == "ptrace-holder\n"
        except (FileNotFoundError, ProcessLookupError):
            return False

    lists = each_thread(pid, lambda pid, task: read(pid, f"{task}/children"))
    return [int(child) for text in lists.values() for child in text.split()
            if helpers or not is_helper(child)]


def is_running(pid):
    """Whether the process exists and some thread of it is no zombie."""
    try:
        return any(status["State"][0] not in "ZX" for status in thread_fields(pid).values())
    except (FileNotFoundError, ProcessLookupError):
        return False


def cpu_seconds(pid):
    """The CPU time of all its threads, past and present."""
    clock = ctypes.c_int()
    assert _libc.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0, f"process {pid} is gone"
    return time.clock_gettime(clock.value)


def wait_for_cpu(pid, seconds):
    """Waits until the process has used that much more CPU time."""
    goal = cpu_seconds(pid) + seconds

    def reached():
        assert is_running(pid), f"process {pid} has ended"
        return cpu_seconds(pid) >= goal

    wait_until(reached, f"{seconds} s of CPU time in {pid}", PATIENCE_S + 10 * seconds)


def seconds_of_times(output):
    """The CPU time of a shell and its descendants, from what its `times` printed."""
    return sum(60 * int(minutes) + float(seconds)
               for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", output))
