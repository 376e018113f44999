"""The profiler's own CPU time and memory, from attach to named stacks.

profd's is that of the daemon and of every profd and profctl command. The pause, which is the time
that a profiler takes inside the target, is measured as in `intrusion`.
"""

import os
import signal
import subprocess
import time
from collections import namedtuple

from bench import peers
from bench.bench_intrusion import off_the_stopwatchs_cpu, start_perf, stolen_us_per_period
from harness import procfs
from harness.folded import Folded
from harness.programs import PROGRAMS
from harness.sandbox import Sandbox

SECONDS = 15
MIB = 1 << 20

Cost = namedtuple("Cost", "cpu_s samples peak_bytes file_bytes", defaults=[0])


def cost_of_profd(program, seconds, *options):
    with Sandbox() as sandbox:
        target = program(sandbox)
        start_s = peers.reaped_cpu_seconds()
        daemon = sandbox.serve(stderr=subprocess.DEVNULL)
        sandbox.profd("attach", target.pid, *options)
        time.sleep(seconds)
        sandbox.profctl("detach")
        stacks = sandbox.profctl("dump", "--format", "folded").stdout
        samples = sandbox.ledger(target.pid)["sample_count"]
        peak_bytes = procfs.size_bytes(daemon.pid, "VmHWM")
        file_bytes = len(sandbox.profctl("dump", text=False).stdout) if options else 0
        sandbox.profctl("shutdown")
        daemon.wait()
        assert Folded(stacks).sampled >= samples
        return Cost(peers.reaped_cpu_seconds() - start_s, samples, peak_bytes, file_bytes)


def run_measured(sandbox, *command):
    """Returns its output and its peak memory."""
    output = sandbox.run("time", "-f", "%M", "-o", "peak", *command, timeout=600).stdout
    return output, int((sandbox.directory / "peak").read_text()) * 1024


def cost_of_perf(program, seconds, rate_hz=peers.RATE_HZ):
    with Sandbox() as sandbox:
        target = program(sandbox)
        start_s = peers.reaped_cpu_seconds()
        _, record_bytes = run_measured(sandbox, *peers.perf_record(target.pid, rate_hz),
                                       "sleep", seconds)
        target.send_signal(signal.SIGSTOP)
        stacks, script_bytes = run_measured(sandbox, "perf", "script", "--no-inline")
        return Cost(peers.reaped_cpu_seconds() - start_s, stacks.count("cpu-clock"),
                    max(record_bytes, script_bytes),
                    (sandbox.directory / "perf.data").stat().st_size)


def cost_of_gperftools(program, seconds):
    """It collects inside the target, so its own cost is that of naming the stacks."""
    with Sandbox() as sandbox:
        target = program(sandbox, env=peers.gperftools_env(), stderr=subprocess.DEVNULL)
        peers.toggle_gperftools(target)
        time.sleep(seconds)
        peers.toggle_gperftools(target)
        executable = os.readlink(f"/proc/{target.pid}/exe")
        sandbox.end(target)
        start_s = peers.reaped_cpu_seconds()
        stacks, peak_bytes = run_measured(sandbox, "google-pprof", "--collapsed", executable,
                                          "gperftools.0")
        return Cost(peers.reaped_cpu_seconds() - start_s, Folded(stacks).total, peak_bytes)


def further_sample_us(short, long):
    return (long.cpu_s - short.cpu_s) / (long.samples - short.samples) * 1e6


def run(bench):
    seconds = SECONDS * bench.scale
    with off_the_stopwatchs_cpu():
        our_pause_us, perf_pause_us = (stolen_us_per_period(start, seconds / 3)
                                       for start in (Sandbox.attach, start_perf))
    for name, program in PROGRAMS.items():
        ours, perf, gperftools = (cost_of(program, seconds) for cost_of in
                                  (cost_of_profd, cost_of_perf, cost_of_gperftools))
        ours_short, perf_short = (cost_of(program, seconds / 5) for cost_of in
                                  (cost_of_profd, cost_of_perf))
        label = f"{name}, CPU over {seconds:g} s"
        bench.ratio(label, ours.cpu_s, "perf", perf.cpu_s, "s", 1 / 3)
        bench.ratio(label, ours.cpu_s, "gperftools' pprof", gperftools.cpu_s, "s")
        bench.ratio(f"{name}, CPU per further sample", further_sample_us(ours_short, ours),
                    "perf", further_sample_us(perf_short, perf), "µs", 1 / 8)
        bench.ratio(f"{name}, all per sample, pause included",
                    ours.cpu_s / ours.samples * 1e6 + our_pause_us,
                    "perf", perf.cpu_s / perf.samples * 1e6 + perf_pause_us, "µs", 1 / 10)
        bench.ratio(f"{name}, peak resident memory", ours.peak_bytes / MIB,
                    "perf", perf.peak_bytes / MIB, "MiB", 1 / 2)
