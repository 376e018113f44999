"""What --heap adds to a malloc and free pair, and to a program that allocates a lot.

Short steps with and without the profiler take turns, in the target's CPU time. A round compares
the quickest step of each kind, and a figure is the median of the rounds, with its 95% interval.
profd's figures include its CPU sampling. heaptrack writes to /dev/null, so its figures leave out
the processes that would read that.
"""

import math
import statistics
import subprocess
from pathlib import Path

from harness.heap import ALLOCATORS
from harness.sandbox import PYTHON

ROUNDS = 25
STEPS = 4  # of each kind, in a round
PAIRS = 1_000_000
JEMALLOC = ALLOCATORS["jemalloc"]
JEMALLOC_SAMPLING = {**JEMALLOC, "MALLOC_CONF": "prof:true,lg_prof_sample:19"}

# With PYTHONMALLOC=malloc every object is a block of its own: some twenty million a second.
JSON = """
text = json.dumps([{"id": n, "name": f"user {n}", "tags": [str(n)] * 4} for n in range(2000)])
def work():
    for _ in range(8):
        json.dumps(json.loads(text))
"""
# SQLite takes each statement's tokens, tree and program from malloc.
SQL = """
db = sqlite3.connect(":memory:")
db.execute("create table t (id integer primary key, name)")
def work():
    db.executescript("".join(f"replace into t values ({n % 500}, 'user ' || {n});"
                             for n in range(5000)))
"""
SCRIPT = """
import gc, json, sqlite3, sys, time
gc.disable()
exec(sys.argv[1])
print("ready", flush=True)
for line in sys.stdin:
    before = time.process_time_ns()
    work()
    print(f"cpu_ns={time.process_time_ns() - before}\\ndone", flush=True)
"""


def heaptrack_env():
    library = next(Path("/usr/lib").glob("heaptrack/libheaptrack_preload.so"))
    return {"LD_PRELOAD": str(library), "DUMP_HEAPTRACK_OUTPUT": "/dev/null"}


def with_env(env, *command):
    """The sandbox's launcher must not be what heaptrack records."""
    return ("env", *(f"{name}={value}" for name, value in env.items()), *command)


def step_ns(workload):
    workload.step("done")
    return workload.measured["cpu_ns"]


def quickest_ns(workload, steps=STEPS):
    return min(step_ns(workload) for _ in range(steps))


def with_profd(bench, workload):
    """Each round's time without the hooks and with them, in the same process."""
    rounds = []
    with bench.sandbox.connect() as client:
        for _ in range(math.ceil(ROUNDS * bench.scale)):
            before = quickest_ns(workload, STEPS // 2)
            client.request("attach", pid=workload.pid, heap=512 << 10, engine="signal")
            hooked = quickest_ns(workload)
            assert bench.sandbox.snapshot("--pid", workload.pid)["heap_sites"]["node"]
            client.request("detach", pid=workload.pid)
            rounds.append((min(before, quickest_ns(workload, STEPS // 2)), hooked))
    bench.sandbox.end(workload.process)
    return rounds


def with_peer(bench, start, bare_env, peer_env, count):
    workloads = [start(bare_env), start(peer_env)]
    rounds = [[quickest_ns(workload) for workload in workloads]
              for _ in range(math.ceil(count * bench.scale))]
    for workload in workloads:
        bench.sandbox.end(workload.process)
    return rounds


def estimate(values, unit):
    """The median, and a unit that has its interval. That comes from ranks, so any noise will do."""
    values = sorted(values)
    rank = max(round(len(values) / 2 - 0.98 * math.sqrt(len(values))) - 1, 0)
    return statistics.median(values), f"{unit} ({values[rank]:.2f} to {values[-1 - rank]:.2f})"


def measure_pairs(bench, threads):
    def added(rounds, pairs=PAIRS):
        return estimate([(profiled - bare) / pairs for bare, profiled in rounds], "ns")

    def start(env, pairs=PAIRS):
        return bench.sandbox.converse(
            *with_env(env, bench.sandbox.program("pairs"), threads, pairs // threads))

    few = PAIRS // 20
    heaptrack = added(with_peer(bench, lambda env: start(env, few), {}, heaptrack_env(), 3), few)
    jemalloc = added(with_peer(bench, start, JEMALLOC, JEMALLOC_SAMPLING, ROUNDS))
    ours = {name: added(with_profd(bench, start(env))) for name, env in ALLOCATORS.items()}
    label = f"a pair, {threads} thread{'s' * (threads > 1)}"
    for name, figure in ours.items():
        bench.figure(f"{label}, {name}", *figure, 5)
    bench.figure(f"{label}, jemalloc's sampling", *jemalloc)
    bench.ratio(f"{label}, glibc", ours["glibc"][0], "heaptrack", heaptrack[0], "ns", 1 / 2)
    bench.ratio(f"{label}, jemalloc", ours["jemalloc"][0], "its own sampling", jemalloc[0], "ns")


def measure_python(bench, label, work, python_env):
    def added(rounds):
        return estimate([100 * (profiled / bare - 1) for bare, profiled in rounds], "%")

    def start(env):
        return bench.sandbox.converse(*with_env({**env, **python_env}, PYTHON, "-c", SCRIPT, work))

    ours = added(with_profd(bench, start({})))
    bench.figure(label, *ours, 3)
    bench.ratio(label, ours[0], "heaptrack",
                added(with_peer(bench, start, {}, heaptrack_env(), 1))[0], "%")
    bench.figure(f"{label}, jemalloc", *added(with_profd(bench, start(JEMALLOC))))
    bench.figure(f"{label}, its sampling",
                 *added(with_peer(bench, start, JEMALLOC, JEMALLOC_SAMPLING, ROUNDS)))


def run(bench):
    bench.sandbox.serve(stderr=subprocess.DEVNULL)
    for threads in (1, 4):
        measure_pairs(bench, threads)
    measure_python(bench, "SQLite, one statement a row", SQL, {})
    measure_python(bench, "python3 on JSON", JSON, {})
    measure_python(bench, "the same, objects from malloc", JSON, {"PYTHONMALLOC": "malloc"})
