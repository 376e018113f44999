"""CPU time to name a profile of the JVM, a large C++ library, with lines and inlined calls.

perf records HotSpot's compiler at work, with call chains. profd and llvm-symbolizer are then given
the addresses in those chains.
"""

import os
import re
import signal
import subprocess
from pathlib import Path

from harness import procfs, symbolizers
from harness.builds import build_id
from harness.sandbox import WORKLOAD_SOURCES

SAMPLES = 20_000
RATE_HZ = 4000
PERF_LIMIT_S = 120


def record(sandbox, library, samples):
    """Returns the addresses in the library, once each, and the number of samples."""
    java = library.parents[2] / "bin/java"
    # perf looks up inlined calls only in the chains that it unwinds by DWARF.
    perf = sandbox.spawn("perf", "record", "--quiet", "--no-buildid-cache", "-e", "cpu-clock:u",
                         "-F", RATE_HZ, "--call-graph", "dwarf", "-m", "32M", "-o", "perf.data",
                         java, "-Xcomp", "-XX:-TieredCompilation",
                         "-m", "jdk.compiler/com.sun.tools.javac.Main", "-d", ".",
                         WORKLOAD_SOURCES / "Records.java")
    procfs.wait_until(lambda: procfs.children(perf.pid), "perf to start java")
    target, = procfs.children(perf.pid)
    procfs.wait_for_cpu(target, samples / RATE_HZ)
    os.kill(target, signal.SIGKILL)
    perf.wait()
    script = sandbox.run("perf", "script", "--no-inline", "-F", "event,ip,dso",
                         timeout=600).stdout
    found = re.findall(rf"^\s*(\w+) \(.*/{library.name}\)", script, re.MULTILINE)
    return sorted({int(address, 16) for address in found}), script.count("cpu-clock")


def cpu_seconds(sandbox, *command, **options):
    """With that of children that are never waited for, as perf's addr2line is not."""
    result = sandbox.run("perf", "stat", "-x,", "-o", "cpu", "-e", "task-clock", *command,
                         timeout=2 * PERF_LIMIT_S, **options)
    line, = (line for line in (sandbox.directory / "cpu").read_text().splitlines()
             if "task-clock" in line)
    return result, float(line.split(",")[0]) / 1000


def run(bench):
    sandbox = bench.sandbox
    library = next(Path("/usr/lib/jvm").glob("java-17-*/lib/server/libjvm.so")).resolve()
    addresses, samples = record(sandbox, library, SAMPLES * bench.scale)
    bench.figure("samples", samples, "")
    bench.figure("distinct addresses in libjvm.so", len(addresses), "")
    text = "".join(f"{address:#x}\n" for address in addresses)
    ours, ours_s = cpu_seconds(sandbox, *symbolizers.PROFD, library, input=text)
    theirs, llvm_s = cpu_seconds(sandbox, *symbolizers.LLVM, library, input=text)
    bench.ratio("naming", ours_s, "llvm-symbolizer", llvm_s, "s", 1)
    bench.figure("naming the same addresses again", float(ours.stderr.split()[-1]), "s")

    identity = build_id(sandbox, library)
    places = symbolizers.symbol_places(
        sandbox, f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug")
    chains = (symbolizers.chains(result.stdout) for result in (ours, theirs))
    differing = symbolizers.disagreements(*chains, places)
    bench.figure("differing from llvm-symbolizer", 100 * len(differing) / len(addresses), "%", 0.1)

    report, perf_s = cpu_seconds(sandbox, "timeout", "-s", "KILL", "--foreground",
                                 PERF_LIMIT_S * bench.scale, "perf", "report", "--stdio",
                                 "--inline", check=False, stdout=subprocess.DEVNULL,
                                 stderr=subprocess.DEVNULL)
    name = "perf report" + (", unfinished after" if report.returncode else "")
    bench.ratio("naming, against perf", ours_s, name, perf_s, "s", 1 / 10)
