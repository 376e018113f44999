"""What --heap adds to a malloc and free pair, and to a program that allocates a lot.

Steps with and without the profiler take turns, and the quickest of each kind count, in the
target's CPU time. profd's figures include its CPU sampling. heaptrack writes to /dev/null, so its
figures leave out the processes that would read that.
"""

import math
import subprocess
from pathlib import Path

from harness.heap import ALLOCATORS
from harness.sandbox import PYTHON

ROUNDS = 15
PAIRS = 4_000_000
JEMALLOC = ALLOCATORS["jemalloc"]
JEMALLOC_SAMPLING = {**JEMALLOC, "MALLOC_CONF": "prof:true,lg_prof_sample:19"}

# With PYTHONMALLOC=malloc every object is a block of its own: some twenty million a second.
JSON = """
text = json.dumps([{"id": n, "name": f"user {n}", "tags": [str(n)] * 4} for n in range(2000)])
def work():
    for _ in range(25):
        json.dumps(json.loads(text))
"""
# SQLite takes each statement's tokens, tree and program from malloc.
SQL = """
db = sqlite3.connect(":memory:")
db.execute("create table t (id integer primary key, name)")
def work():
    db.executescript("".join(f"replace into t values ({n % 500}, 'user ' || {n});"
                             for n in range(15000)))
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


def with_profd(bench, workload):
    """The same process without the hooks, and with them."""
    bare, hooked = [], []
    with bench.sandbox.connect() as client:
        for _ in range(math.ceil(ROUNDS * bench.scale)):
            bare.append(step_ns(workload))
            client.request("attach", pid=workload.pid, heap=512 << 10, engine="signal")
            hooked += [step_ns(workload), step_ns(workload)]
            assert bench.sandbox.snapshot("--pid", workload.pid)["heap_sites"]["node"]
            client.request("detach", pid=workload.pid)
            bare.append(step_ns(workload))
    bench.sandbox.end(workload.process)
    return min(bare), min(hooked)


def with_peer(bench, start, bare_env, peer_env, rounds):
    workloads = [start(bare_env), start(peer_env)]
    steps = [[step_ns(workload) for workload in workloads]
             for _ in range(math.ceil(rounds * bench.scale))]
    for workload in workloads:
        bench.sandbox.end(workload.process)
    return map(min, zip(*steps))


def measure_pairs(bench, threads):
    def added_ns(times, pairs=PAIRS):
        bare, profiled = times
        return (profiled - bare) / pairs

    def start(env, pairs=PAIRS):
        return bench.sandbox.converse(
            *with_env(env, bench.sandbox.program("pairs"), threads, pairs // threads))

    few = PAIRS // 20
    heaptrack = added_ns(with_peer(bench, lambda env: start(env, few), {}, heaptrack_env(), 3), few)
    jemalloc = added_ns(with_peer(bench, start, JEMALLOC, JEMALLOC_SAMPLING, 2 * ROUNDS))
    ours = {name: added_ns(with_profd(bench, start(env))) for name, env in ALLOCATORS.items()}
    label = f"a pair, {threads} thread{'s' * (threads > 1)}"
    for name, ns in ours.items():
        bench.figure(f"{label}, {name}", ns, "ns", 5)
    bench.ratio(f"{label}, glibc", ours["glibc"], "heaptrack", heaptrack, "ns", 1 / 2)
    bench.ratio(f"{label}, jemalloc", ours["jemalloc"], "its own sampling", jemalloc, "ns")


def measure_python(bench, label, work, python_env):
    def added_percent(times):
        bare, profiled = times
        return 100 * (profiled / bare - 1)

    def start(env):
        return bench.sandbox.converse(*with_env({**env, **python_env}, PYTHON, "-c", SCRIPT, work))

    ours = added_percent(with_profd(bench, start({})))
    bench.figure(label, ours, "%", 3)
    bench.ratio(label, ours, "heaptrack",
                added_percent(with_peer(bench, start, {}, heaptrack_env(), 3)), "%")
    jemalloc = added_percent(with_peer(bench, start, JEMALLOC, JEMALLOC_SAMPLING, 2 * ROUNDS))
    bench.ratio(f"{label}, jemalloc", added_percent(with_profd(bench, start(JEMALLOC))),
                "its own sampling", jemalloc, "%")


def run(bench):
    bench.sandbox.serve(stderr=subprocess.DEVNULL)
    for threads in (1, 4):
        measure_pairs(bench, threads)
    measure_python(bench, "SQLite, one statement a row", SQL, {})
    measure_python(bench, "python3 on JSON", JSON, {})
    measure_python(bench, "the same, objects from malloc", JSON, {"PYTHONMALLOC": "malloc"})
