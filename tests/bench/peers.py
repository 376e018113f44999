"""perf and gperftools, set up to sample as profd does by default."""

import resource
import signal

from harness import procfs

RATE_HZ = 250


def perf_record(pid, rate_hz=RATE_HZ):
    return ("perf", "record", "--quiet", "--no-buildid-cache", "-e", "cpu-clock", "-F", rate_hz,
            "--call-graph", "dwarf", "-o", "perf.data", "-p", pid)


def gperftools_env(*preloads):
    """With this, a program starts and stops its profile at each `toggle_gperftools`."""
    return {"LD_PRELOAD": " ".join(["libprofiler.so.0", *map(str, preloads)]),
            "CPUPROFILE": "gperftools", "CPUPROFILE_FREQUENCY": str(RATE_HZ),
            "CPUPROFILESIGNAL": str(signal.SIGUSR2.value)}


def toggle_gperftools(process):
    procfs.wait_for_cpu(process.pid, 0.05)
    process.send_signal(signal.SIGUSR2)
    procfs.wait_for_cpu(process.pid, 0.05)


def reaped_cpu_seconds():
    """Of all the commands that this process has run and waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
