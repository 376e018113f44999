"""The BPF objects and perf events that a process holds."""

import ctypes
import errno
import os
import struct
from pathlib import Path

from harness import procfs
from harness.machine import MACHINE

CAP_SYS_ADMIN = 21
# The commands BPF_*_GET_FD_BY_ID, by the line of fdinfo that has the id.
OPENERS = {"prog_id": 13, "map_id": 14, "link_id": 30}

_libc = ctypes.CDLL(None, use_errno=True)


def _open_by_id(kind, number):
    """0, or the errno."""
    attributes = struct.pack("3I", number, 0, 0)
    fd = _libc.syscall(MACHINE.SYS_BPF, OPENERS[kind], attributes, len(attributes))
    return ctypes.get_errno() if fd < 0 else os.close(fd) or 0


def obstacle():
    """Why the tests cannot use BPF here, or None. profd is not asked, so that its failures show."""
    if not int(procfs.fields("self")["CapEff"], 16) >> CAP_SYS_ADMIN & 1:
        return "needs CAP_SYS_ADMIN, to use BPF and to look for its objects"
    if (failure := _open_by_id("map_id", 0)) != errno.ENOENT:
        return f"the bpf system call is not permitted here: {os.strerror(failure)}"
    if not Path("/sys/kernel/btf/vmlinux").exists():
        return "the kernel has no BTF"
    return None


def held(pid):
    """Its BPF objects as (kind, id), and its number of perf events."""
    objects, events = set(), 0
    for fd in os.listdir(f"/proc/{pid}/fd"):
        try:
            events += "perf_event" in os.readlink(f"/proc/{pid}/fd/{fd}")
            info = procfs.fields(pid, f"fdinfo/{fd}")
        except FileNotFoundError:
            continue
        objects |= {(kind, int(info[kind])) for kind in OPENERS if kind in info}
    return objects, events


def surviving(objects):
    return {(kind, number) for kind, number in objects if _open_by_id(kind, number) != errno.ENOENT}
