"""Heap profiles, and what the hooks change in a process."""

import math
import shutil
import subprocess

from harness import procfs
from harness.folded import Folded
from harness.tolerance import SIGMAS

DEFAULT_INTERVAL = 512 << 10
MIB = 1 << 20


def preloading(name):
    """The loader would pass over a library that is missing, and the test would be glibc's."""
    env = {"LD_PRELOAD": name}
    complaint = subprocess.run(["true"], env=env, stderr=subprocess.PIPE).stderr
    assert not complaint, complaint
    return env


ALLOCATORS = {"glibc": {}, "jemalloc": preloading("libjemalloc.so.2"),
              "tcmalloc": preloading("libtcmalloc_minimal.so.4")}


# What record_leak's threads keep together, in blocks so large that all are sampled.
LEAK_BYTES, LEAK_BLOCK_BYTES = 256 * MIB, 32 * MIB


def record_leak(sandbox, name="leak.msgpack", *options, leak_bytes=LEAK_BYTES):
    sandbox.profd("run", "--heap", *options, "-o", name, "--", sandbox.program("leaky"), "once",
                  leak_bytes // MIB, LEAK_BLOCK_BYTES, 512, 2)
    return sandbox.directory / name


def live(sandbox, *selection):
    return sandbox.folded("--metric", "heap-live", *selection)


def allocated(sandbox, *selection):
    return sandbox.folded("--metric", "heap-allocated", *selection)


def saved(sandbox, file, metric="heap-live"):
    return Folded(sandbox.profctl("convert", file, "--format", "folded", "--metric", metric).stdout)


def doubtful_bytes(sandbox):
    return sandbox.snapshot()["recording"].get("heap_doubtful_bytes", 0)


def assert_estimate(estimate, true_bytes, block_bytes, interval_bytes, what="the estimate"):
    """Each block is sampled or not, by itself."""
    chance = -math.expm1(-block_bytes / interval_bytes)
    tolerance = SIGMAS * math.sqrt(true_bytes * block_bytes * (1 - chance) / chance) + block_bytes
    assert abs(estimate - true_bytes) <= tolerance, \
        f"{what} is {estimate}, not {true_bytes} ± {tolerance:.0f}"


def start_allocators(sandbox, count, build="allocators", **options):
    late = sandbox.directory / "libhoard-late.so"
    shutil.copyfile(sandbox.program("libhoard.so"), late)
    return sandbox.workload(build, count, sandbox.program("libhoard.so"), late, **options)


def start_storm(sandbox, **options):
    return sandbox.workload("heap_storm", sandbox.program("libhoard.so"), **options)


def _mappings(pid):
    for line in procfs.read(pid, "maps").splitlines():
        extent, access, _, _, _, *path = line.split(maxsplit=5)
        yield (*(int(number, 16) for number in extent.split("-")), access, "".join(path))


def sealed_memory(pid):
    """Of each file that it maps: where, with which rights, and what cannot be written there."""
    found = {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end, access, path in _mappings(pid):
            if path.startswith("/") and "memfd:" not in path:
                memory.seek(start)
                sealed = memory.read(end - start) if access == "r--p" else None
                found[path, start, end, access] = hash(sealed)
    return found


def words_into_agent(pid):
    """How many words of its files' data lead to code that is in no file."""
    mappings = list(_mappings(pid))
    agents = [range(start, end) for start, end, access, path in mappings
              if access == "r-xp" and not path]
    count = 0
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end, access, path in mappings:
            if path.startswith("/") and access in ("r--p", "rw-p") and end - start <= 1 << 16:
                memory.seek(start)
                words = set(memoryview(memory.read(end - start)).cast("Q"))
                count += sum(word in agent for agent in agents for word in words)
    return count
