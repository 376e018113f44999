"""What profd can leave behind in a process."""

from harness import procfs


def timer_count(pid):
    return procfs.read(pid, "timers").count("notify:")


def shared_files(pid):
    """The inodes of the memory that it shares with a daemon."""
    return {line.split()[4] for line in procfs.read(pid, "maps").splitlines()
            if "/memfd:profd" in line}


def mapped_bytes(pid):
    return procfs.size_bytes(pid, "VmSize")


def handles(pid, signal):
    return bool(int(procfs.fields(pid)["SigCgt"], 16) >> (signal - 1) & 1)


def signal_state(pid):
    """Everything that must be as it was after a detach."""
    status = procfs.fields(pid)
    return {"caught": status["SigCgt"], "ignored": status["SigIgn"], "timers": timer_count(pid),
            "shared": shared_files(pid),
            "threads": {tid: (thread["SigBlk"], thread["SigPnd"], thread["TracerPid"])
                        for tid, thread in procfs.thread_fields(pid).items()}}


def stopped_threads(pid):
    return [tid for tid, thread in procfs.thread_fields(pid).items() if thread["State"][0] in "tT"]


def traced_threads(pid):
    return [tid for tid, thread in procfs.thread_fields(pid).items() if int(thread["TracerPid"])]


def is_stopped(pid):
    """Whether job control, and no tracer, holds all its threads."""
    return all(thread["State"][0] == "T" for thread in procfs.thread_fields(pid).values())
