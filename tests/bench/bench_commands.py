"""Every command, view and export, live and from a file, at a usual size and at ten times it.

Figures are CPU time: profctl's, and the daemon's meanwhile. The peer for a view or an export is
`go tool pprof`, with its cheapest report of the same stacks. `lines` stands apart, since it
also reads the debug information of the system's libraries.
"""

import contextlib
import shutil
import subprocess
import time

from bench.bench_reading import cost
from harness import procfs
from harness.sandbox import PYTHON, Sandbox
from harness.services import Postgres

VIEWS = "summary tree callers flat sample lines threads timeline".split()
FORMATS = "msgpack folded pprof gecko speedscope html svg".split()
LIVE = {"status": ["status"], "list": ["list"], "stacks": ["stacks"], "mark": ["mark", "now"],
        "stop": ["stop"], "dump": ["dump", "-o", "p.msgpack"], "live report": ["report"],
        "start": ["start"], "reset": ["reset"], "detach": ["detach"]}
SAVED = {**{view: ["report", "p.msgpack", "--view", view] for view in VIEWS},
         **{form: ["convert", "p.msgpack", "--format", form] for form in FORMATS},
         "diff": ["diff", "p.msgpack", "p.msgpack"], "merge": ["merge", "p.msgpack", "p.msgpack"]}
MANY_LIBRARIES = """
import ctypes, glob
checksums, data = [ctypes.CDLL(path).crc32 for path in glob.glob("./copy*.so")], bytes(1 << 20)
print("ready", flush=True)
while True:
    for checksum in checksums:
        checksum(ctypes.c_ulong(0), data, len(data))
"""


def busy(sandbox, workload, cpu_s=1):
    sandbox.attach(workload)
    procfs.wait_for_cpu(workload.pid, cpu_s)


def threads(sandbox, _, size):
    crowd = sandbox.workload("crowd", 30 * size, 10)
    sandbox.profd("attach", crowd.pid)
    crowd.step("done")


def modules(sandbox, _, size):
    library = sandbox.run("gcc", "-print-file-name=libz.so").stdout.strip()
    for index in range(40 * size):
        shutil.copyfile(library, sandbox.directory / f"copy{index}.so")
    busy(sandbox, sandbox.converse(PYTHON, "-c", MANY_LIBRARIES))


def depth(sandbox, _, size):
    recursion = sandbox.workload("recursion", 300 * size)
    sandbox.profd("attach", recursion.pid)
    for _ in range(3):
        recursion.step("done")


def distinct_stacks(sandbox, _, size):
    busy(sandbox, sandbox.workload("unique_stacks", 60), size)


def duration(sandbox, cleanup, size):
    server = cleanup.enter_context(Postgres())
    with server.under_load():
        sandbox.profd("attach", server.pid, "--children")
        time.sleep(2 * size)


def measure(case, size):
    """Seconds for each command, and for pprof."""
    with Sandbox() as sandbox, contextlib.ExitStack() as cleanup:
        daemon = sandbox.serve(stderr=subprocess.DEVNULL)
        case(sandbox, cleanup, size)
        seconds = {}
        for name, words in {**LIVE, **SAVED}.items():
            before_s = procfs.cpu_seconds(daemon.pid)
            own_s, _ = cost(sandbox, sandbox.program("profctl"), *words)
            seconds[name] = own_s + procfs.cpu_seconds(daemon.pid) - before_s
        sandbox.profctl("convert", "p.msgpack", "-o", "p.pb.gz")
        pprof_s, _ = cost(sandbox, "go", "tool", "pprof", "-symbolize=none", "-top", "p.pb.gz")
        return seconds, pprof_s


def run(bench):
    for case in threads, modules, depth, distinct_stacks, duration:
        title = case.__name__.replace("_", " ")
        (usual, _), (large, pprof_s) = measure(case, 1), measure(case, 10)
        live, saved = (max(names, key=large.get)
                       for names in (LIVE, SAVED.keys() - {"lines"}))
        steepest = max(large, key=lambda name: large[name] / usual[name])
        bench.figure(f"10 × {title}, slowest live: {live}", large[live] * 1e3, "ms")
        bench.ratio(f"10 × {title}, slowest saved: {saved}", large[saved] * 1e3,
                    "pprof", pprof_s * 1e3, "ms", 1 / 2)
        bench.figure(f"10 × {title}, lines", large["lines"] * 1e3, "ms")
        bench.figure(f"10 × {title}, steepest: {steepest}", large[steepest] / usual[steepest], "×")
