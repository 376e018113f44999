"""What the target sees: pauses, memory and wake-ups."""

import contextlib
import math
import os
import statistics
import subprocess
import time

from bench import peers
from harness import procfs
from harness.sandbox import Sandbox

ATTACHES = 20
SECONDS = 5


def start_stopwatch(sandbox, **options):
    """It gets a CPU to itself, so that it is not the profiler's own work that pauses it."""
    stopwatch = sandbox.workload("stopwatch", **options)
    os.sched_setaffinity(procfs.tids(stopwatch.pid)[-1], {os.cpu_count() - 1})
    return stopwatch


def attach_once():
    """The longest pause, and the wait for a first sample with no daemon yet, in milliseconds."""
    with Sandbox() as sandbox:
        stopwatch = start_stopwatch(sandbox)
        stopwatch.step("done")
        start_s = time.monotonic()
        sandbox.attach(stopwatch)
        first_sample_s = time.monotonic() - start_s
        stopwatch.step("done")
        return stopwatch.measured["longest_ns"] / 1e6, first_sample_s * 1e3


def stolen_us_per_period(start_profiler, seconds, rate_hz=peers.RATE_HZ, **options):
    """How much more of each sampling period goes to brief pauses once the profiler runs."""
    def stolen_us():
        stopwatch.step("done")
        time.sleep(seconds)
        stopwatch.step("done")
        share = stopwatch.measured["brief_ns"] / stopwatch.measured["elapsed_ns"]
        return share * 1e6 / rate_hz

    with Sandbox() as sandbox:
        stopwatch = start_stopwatch(sandbox, **options)
        undisturbed_us = stolen_us()
        start_profiler(sandbox, stopwatch.process)
        return stolen_us() - undisturbed_us


def start_perf(sandbox, process, rate_hz=peers.RATE_HZ):
    sandbox.spawn(*peers.perf_record(process.pid, rate_hz))
    data = sandbox.directory / "perf.data"
    procfs.wait_until(lambda: data.exists() and data.stat().st_size > 100_000, "perf to record")


def private_bytes(pid):
    return sum(procfs.size_bytes(pid, key, "smaps_rollup")
               for key in ("Private_Clean", "Private_Dirty"))


def wake_ups(*pids):
    return sum(int(thread[f"{kind}_ctxt_switches"])
               for pid in pids for thread in procfs.thread_fields(pid).values()
               for kind in ("voluntary", "nonvoluntary"))


def measure_footprint(bench):
    sandbox = bench.sandbox
    daemon = sandbox.serve(stderr=subprocess.DEVNULL)
    crowd = sandbox.workload("crowd", 10, math.ceil(1000 * bench.scale))
    crowd.step("done")
    before = private_bytes(crowd.pid), procfs.size_bytes(crowd.pid, "VmRSS")
    sandbox.profd("attach", crowd.pid)
    crowd.step("done")
    after = private_bytes(crowd.pid), procfs.size_bytes(crowd.pid, "VmRSS")
    bench.figure("private memory added to 10 threads", (after[0] - before[0]) / 1e6, "MB", 2)
    bench.figure("resident memory added, shared included", (after[1] - before[1]) / 1e6, "MB")

    sandbox.profctl("stop")
    time.sleep(0.5)
    start = wake_ups(daemon.pid, crowd.pid)
    time.sleep(SECONDS * bench.scale)
    bench.figure("wake-ups while stopped", wake_ups(daemon.pid, crowd.pid) - start, "", 0)


def measure_pauses(bench):
    pauses, waits = zip(*(attach_once() for _ in range(math.ceil(ATTACHES * bench.scale))))
    bench.figure("pause at attach, median", statistics.median(pauses), "ms")
    bench.figure(f"pause at attach, longest of {len(pauses)}", max(pauses), "ms", 5)
    bench.figure("first sample, median", statistics.median(waits), "ms")
    bench.figure(f"first sample, latest of {len(waits)}", max(waits), "ms", 100)

    seconds = SECONDS * bench.scale
    ours = stolen_us_per_period(Sandbox.attach, seconds)
    perf = stolen_us_per_period(start_perf, seconds)
    gperftools = stolen_us_per_period(lambda _, process: peers.toggle_gperftools(process), seconds,
                                      env=peers.gperftools_env(), stderr=subprocess.DEVNULL)
    bench.ratio("time in the target per sample, kernel's too", ours, "perf", perf, "µs")
    bench.ratio("time in the target per sample, kernel's too", ours, "gperftools", gperftools, "µs")


@contextlib.contextmanager
def off_the_stopwatchs_cpu():
    cpus = os.sched_getaffinity(0)
    assert os.cpu_count() - 1 in cpus and len(cpus) > 1, "this needs two CPUs"
    os.sched_setaffinity(0, cpus - {os.cpu_count() - 1})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


def run(bench):
    measure_footprint(bench)
    with off_the_stopwatchs_cpu():
        measure_pauses(bench)
