"""The BPF engine at 999 Hz, beside `perf record --call-graph dwarf` and `perf script`.

profd's CPU time is that of the daemon and of every command, and includes two dumps.
"""

import statistics
import subprocess
import time

from bench.bench_cost import MIB, SECONDS, cost_of_perf, cost_of_profd
from bench.bench_intrusion import off_the_stopwatchs_cpu, start_perf, stolen_us_per_period
from harness import kernel_objects
from harness.programs import PROGRAMS

RATE_HZ = 999
OPTIONS = ("--engine", "bpf", "--rate", RATE_HZ)
ROUNDS = 9


def measure_pause(bench):
    """The two take turns, since the cost of an interrupt varies with what else the host does."""
    starters = (lambda sandbox, process: sandbox.attach(process, *OPTIONS),
                lambda sandbox, process: start_perf(sandbox, process, RATE_HZ))
    rounds = [[stolen_us_per_period(start, bench.scale, RATE_HZ) for start in starters]
              for _ in range(ROUNDS)]
    ours, perf = map(statistics.median, zip(*rounds))
    bench.ratio("time in the target per sample, kernel's too", ours, "perf", perf, "µs", 1)


def measure_start(bench):
    sandbox = bench.sandbox
    sandbox.serve(stderr=subprocess.DEVNULL)
    pid = sandbox.workload("shares", 1, 1).pid
    waits_ms = []
    with sandbox.connect() as client:
        for _ in range(ROUNDS):
            start_s = time.monotonic()
            client.request("attach", pid=pid, engine="bpf")
            waits_ms.append((time.monotonic() - start_s) * 1e3)
            client.request("detach", pid=pid)
    bench.figure("loading the programs, median", statistics.median(waits_ms), "ms")


def run(bench):
    if obstacle := kernel_objects.obstacle():
        print(f"  skipped: {obstacle}")
        return
    measure_start(bench)
    with off_the_stopwatchs_cpu():
        measure_pause(bench)
    seconds = SECONDS * bench.scale
    for name, program in PROGRAMS.items():
        ours = cost_of_profd(program, seconds, *OPTIONS)
        perf = cost_of_perf(program, seconds, RATE_HZ)
        bench.ratio(f"{name}, samples", ours.samples, "perf", perf.samples, "")
        bench.ratio(f"{name}, CPU over {seconds:g} s", ours.cpu_s, "perf", perf.cpu_s, "s", 1 / 4)
        bench.ratio(f"{name}, saved profile", ours.file_bytes / MIB, "perf", perf.file_bytes / MIB,
                    "MiB", 1 / 100)
        bench.ratio(f"{name}, peak resident memory", ours.peak_bytes / MIB,
                    "perf", perf.peak_bytes / MIB, "MiB")
