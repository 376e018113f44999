"""Wall mode and the memory counters: what they cost profd, and the target.

profd's CPU time is that of the daemon from before the attach, so it includes the first reading of
every stack. perf has no wall mode; the peer for `stacks` is elfutils' eu-stack.
"""

import shutil
import subprocess
import time

from harness import kernel_objects, procfs
from harness.sandbox import Sandbox
from harness.waits import UNSAMPLED, Waits

SECONDS = 8
THREADS = 1000
POOLS = {"sleeping": ((THREADS,), 3), "sleeping, 4 busy": ((THREADS, 4), None),
         "waking each second, 4 busy": ((THREADS, 4, 1000), None)}
LARGE_MIB = 10 << 10


def percent_of_a_core(sandbox, workload, seconds, *options):
    daemon = sandbox.serve(stderr=subprocess.DEVNULL)
    start_s, before_s = time.monotonic(), procfs.cpu_seconds(daemon.pid)
    sandbox.profd("attach", workload.pid, *options)
    time.sleep(seconds)
    return 100 * (procfs.cpu_seconds(daemon.pid) - before_s) / (time.monotonic() - start_s)


def record_pool(bench, arguments, *options):
    with Sandbox() as sandbox:
        workload = sandbox.workload("waiting", "pool", *arguments)
        cost = percent_of_a_core(sandbox, workload, SECONDS * bench.scale, *options)
        return cost, Waits(sandbox.snapshot()).threads


def measure_pools(bench):
    for engine in ("signal",) if kernel_objects.obstacle() else ("signal", "bpf"):
        for name, (arguments, goal) in POOLS.items():
            cost, threads = record_pool(bench, arguments, "--mode", "wall", "--engine", engine)
            bench.figure(f"{engine}, {THREADS} {name}", cost, "% of a core", goal)
            if engine == "signal":
                bench.figure("  in cpu mode", record_pool(bench, arguments, "--engine", engine)[0],
                             "% of a core")
            bench.figure("  wall time without a stack",
                         100 * sum(thread.ns(through=UNSAMPLED) for thread in threads)
                         / sum(thread.ns() for thread in threads), "%")


def timed_ms(sandbox, *command):
    start_s = time.monotonic()
    sandbox.run(*command)
    return (time.monotonic() - start_s) * 1e3


def measure_stacks(bench):
    with Sandbox() as sandbox:
        pid = sandbox.workload("waiting", "pool", THREADS).pid
        ours = timed_ms(sandbox, sandbox.program("profd"), "attach", pid, "--paused") + \
            timed_ms(sandbox, sandbox.program("profctl"), "stacks")
        label = f"attach and stacks of {THREADS} threads"
        if shutil.which("eu-stack"):
            peers = timed_ms(sandbox, "eu-stack", "-i", "-s", "-p", pid)
            bench.ratio(label, ours, "eu-stack", peers, "ms", 0.5)
        else:
            bench.figure(label, ours, "ms")


def longest_mmap_ms(workload):
    workload.step("done")
    return workload.measured["longest_ns"] / 1e6


def measure_large_target(bench):
    """smaps_rollup is how others read USS."""
    mib = min(LARGE_MIB, procfs.size_bytes(".", "MemAvailable", "meminfo") >> 21)
    with Sandbox() as sandbox:
        workload = sandbox.workload("waiting", "memory", mib)
        workload.step("done")
        workload.step("done")
        bench.figure(f"{mib} MiB, longest mmap, left alone", longest_mmap_ms(workload), "ms")
        workload.step()
        time.sleep(0.5)
        procfs.read(workload.pid, "smaps_rollup")
        workload.expect("done")
        peers_ms = workload.measured["longest_ns"] / 1e6
        workload.step()
        cost = percent_of_a_core(sandbox, workload, SECONDS * bench.scale)
        workload.expect("done")
        assert "uss" in sandbox.snapshot()["counters"]["kind"]
    bench.ratio("  while USS is read", workload.measured["longest_ns"] / 1e6, "smaps_rollup",
                peers_ms, "ms", 0.5)
    bench.figure("  profd, with that first reading", cost, "% of a core")


def run(bench):
    measure_pools(bench)
    measure_stacks(bench)
    measure_large_target(bench)
