"""What the calls of profd.h cost a program, and what their markers cost profd."""

from harness import procfs
from harness.sandbox import BUILD

CALLS = ("marker", "interval", "label", "heartbeat", "backtrace")
GOALS_NS = {("marker", "detached"): 2, ("marker", "attached"): 50}


def measure(bench, workload, state):
    workload.step("done")
    for call in CALLS:
        bench.figure(f"{call}, {state}", workload.measured[f"{call}_ps"] / 1000, "ns",
                     GOALS_NS.get((call, state)))


def run(bench):
    sandbox = bench.sandbox
    daemon = sandbox.serve("--max-memory", "1G")
    workload = sandbox.converse(BUILD / "bench/marker_cost")
    measure(bench, workload, "detached")
    sandbox.profd("attach", workload.pid)
    before_s = procfs.cpu_seconds(daemon.pid)
    measure(bench, workload, "attached")
    measured = workload.measured
    bench.figure("profd's CPU time for each marker, all told",
                 (procfs.cpu_seconds(daemon.pid) - before_s) * 1e9 / measured["markers"], "ns")
    bench.ratio("marker, attached", measured["marker_ps"] / 1000, "clock_gettime",
                measured["clock_ps"] / 1000, "ns")
    kept = len(sandbox.snapshot()["markers"]["name"])
    assert kept >= measured["markers"], f"only {kept} markers were kept: {sandbox.notes()}"
