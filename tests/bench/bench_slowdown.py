"""How much slower a CPU-bound program runs while it is sampled, in interleaved pairs.

Each pair is a short window with the profiler on and one with it off, in random order, so that the
machine's drift cancels. The error is half of the mean's 95% confidence interval.
"""

import math
import os
import random
import statistics
import time

from bench import peers
from bench.bench_intrusion import off_the_stopwatchs_cpu
from harness import procfs
from harness.sandbox import Sandbox

PAIRS = 400
WINDOW_S = 0.04
SETTLING_S = 0.015
TRIMMED = 0.1


def pace(workload):
    time.sleep(SETTLING_S)
    workload.step("done")
    time.sleep(WINDOW_S)
    workload.step("done")
    return workload.measured["rounds"] / workload.measured["elapsed_ns"]


def trimmed_mean(values):
    """With its error, by the winsorized variance. Other guests of the host cause outliers."""
    values, cut = sorted(values), int(len(values) * TRIMMED)
    kept = values[cut:len(values) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = statistics.stdev(winsorized) / (1 - 2 * TRIMMED) / math.sqrt(len(values))
    return statistics.mean(kept), 1.96 * error


def slowdown_percent(start_profiler, pairs):
    """`start_profiler` returns a function that turns sampling on or off."""
    with Sandbox() as sandbox:
        workload = sandbox.workload("pace")
        os.sched_setaffinity(procfs.tids(workload.pid)[-1], {os.cpu_count() - 1})
        switch = start_profiler(sandbox, workload)
        is_on, order, slowdowns = True, random.Random(1), []
        for _ in range(pairs):
            paces = {}
            for wanted in order.sample([True, False], 2):
                if wanted != is_on:
                    switch(is_on := wanted)
                paces[wanted] = pace(workload)
            slowdowns.append(100 * (paces[False] / paces[True] - 1))
        return trimmed_mean(slowdowns)


def start_profd(sandbox, workload):
    def switch(on):
        sandbox.profctl("start" if on else "stop")
        if on:
            sandbox.wait_for_samples(workload.pid, 1)

    sandbox.attach(workload)
    return switch


def start_perf(sandbox, workload):
    def switch(on):
        os.write(orders, b"enable\n" if on else b"disable\n")
        os.read(answers, 16)

    (their_orders, orders), (answers, their_answers) = os.pipe(), os.pipe()
    sandbox.spawn(*peers.perf_record(workload.pid), "--control",
                  f"fd:{their_orders},{their_answers}",
                  pass_fds=(their_orders, their_answers))
    switch(True)
    return switch


def run(bench):
    pairs = max(math.ceil(PAIRS * bench.scale), 10)
    with off_the_stopwatchs_cpu():
        ours, our_error = slowdown_percent(start_profd, pairs)
        perf, perf_error = slowdown_percent(start_perf, pairs)
    bench.figure(f"profd, {pairs} pairs, ± {our_error:.2f}", ours, "%", 0.25)
    bench.figure(f"perf, {pairs} pairs, ± {perf_error:.2f}", perf, "%")
