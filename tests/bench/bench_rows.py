"""CPU time and memory to turn a file's unwind data into the walker's rows."""

import statistics

from harness.sandbox import BUILD, PYTHON

RUNS = 5


def run(bench):
    def gcc_path(option):
        return bench.sandbox.run("g++", option).stdout.strip()

    for name, path in (("libc", gcc_path("-print-file-name=libc.so.6")), ("python3", PYTHON),
                       ("cc1plus", gcc_path("-print-prog-name=cc1plus"))):
        runs = [map(int, bench.sandbox.run(BUILD / "bench/rows", path).stdout.split())
                for _ in range(RUNS)]
        ours_ns, held_bytes, libdw_ns = map(statistics.median, zip(*runs))
        bench.ratio(f"{name}, CPU", ours_ns / 1e6, "libdw", libdw_ns / 1e6, "ms")
        bench.figure(f"{name}, memory held", held_bytes / (1 << 20), "MiB")
