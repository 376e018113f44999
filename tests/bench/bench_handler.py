"""Time in the signal handler per sample, inside real programs."""

import math
import statistics
import subprocess

from bench import peers
from harness.programs import PROGRAMS
from harness.sandbox import BUILD, Sandbox

TIMER = BUILD / "bench/libtime_handler.so"
RUNS = 40


def time_handler(program, runs, env, start_profiler):
    """Microseconds for each call, of the profiler's handler and of unw_backtrace."""
    with Sandbox() as sandbox:
        process = program(sandbox, env={**env, "TIME_HANDLER_RUNS": str(runs)},
                          stderr=subprocess.DEVNULL)
        start_profiler(sandbox, process)
        (sandbox.directory / "profiling").touch()
        assert process.wait(60 + 2 * runs) == 0
        rows = [line.split() for line in (sandbox.directory / "handler_times").open()]
    frames = statistics.mean(int(count) for name, _, count in rows if name == "libunwind")
    assert frames > 5, "libunwind did not get past the signal frame"
    return [[int(ns) / 1000 for name, ns, _ in rows if name == wanted]
            for wanted in ("handler", "libunwind")]


def run(bench):
    runs = math.ceil(RUNS * bench.scale)
    for name, program in PROGRAMS.items():
        ours, libunwind = time_handler(
            program, runs, {"LD_PRELOAD": str(TIMER)},
            lambda sandbox, process: sandbox.attach(process, "--engine", "signal",
                                                    "--signal", "urg"))
        gperftools, _ = time_handler(program, runs, peers.gperftools_env(TIMER),
                                     lambda _, process: peers.toggle_gperftools(process))
        mean, median = statistics.mean, statistics.median
        bench.ratio(f"{name}, mean", mean(ours), "unw_backtrace", mean(libunwind), "µs", 1 / 6)
        bench.ratio(f"{name}, median", median(ours), "unw_backtrace", median(libunwind), "µs")
        bench.ratio(f"{name}, mean", mean(ours), "gperftools", mean(gperftools), "µs")
        bench.figure(f"{name}, of the target's time", mean(ours) * peers.RATE_HZ / 1e4, "%")
