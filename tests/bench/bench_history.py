"""Continuous profiling of a busy service at the default settings, and a day of its history.

The services are copies of sqlite3 and python3 that each keep a core busy. The cost is the CPU time
of a daemon and its children over one whole window, after the first. The day is that window, moved
in time 1,440 times, each time with a tenth of its stacks changed, so that the sum keeps growing.
"""

import gzip
import json
import os
import shutil
import subprocess
import time

import msgpack

from bench import peers
from harness import procfs
from harness.history import History, private_copy, unpack
from harness.sandbox import PYTHON, WORKLOAD_SOURCES, Sandbox

MB = 1e6
MINUTE_NS = 60 * 10**9
DAY = 1440


def start_sqlite3(sandbox):
    program = private_copy(sandbox, shutil.which("sqlite3"), "sqlite3")
    script = sandbox.directory / "many_orders.sql"
    script.write_text((WORKLOAD_SOURCES / "orders.sql").read_text() * 1000)
    with open(script) as statements:
        sandbox.spawn(program, ":memory:", stdin=statements, stdout=subprocess.DEVNULL)
    return program


def start_python3(sandbox):
    program = private_copy(sandbox, PYTHON, "python3")
    sandbox.converse(program, WORKLOAD_SOURCES / "records.py")
    return program


def cpu_seconds(pid):
    reaped = procfs.read(pid, "stat").rpartition(")")[2].split()[13:15]
    return (sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
            + sum(map(procfs.cpu_seconds, [pid, *procfs.children(pid, helpers=True)])))


def start_daemon(sandbox, program, engine, window_s):
    history = History(sandbox)
    history.configure({"app": f"executable = {program}\nengine = {engine}"},
                      window=f"{window_s:.9f}s")
    history.start()
    return history


def write_day(window, directory):
    (directory / "app").mkdir(parents=True)
    first_ns = (time.time_ns() // MINUTE_NS - DAY - 1) * MINUTE_NS
    nodes = window["nodes"]
    leaves = sorted(set(range(len(nodes["frame"]))) - set(nodes["parent"]))
    frames = list(nodes["frame"])
    for index in range(DAY):
        nodes["frame"] = list(frames)
        for place in range(index % 10, len(leaves), 10):
            nodes["frame"][leaves[place]] = frames[leaves[(place + 7 * index) % len(leaves)]]
        start_ns = first_ns + index * MINUTE_NS
        window["recording"].update(start_unix_ns=start_ns, duration_ns=MINUTE_NS)
        date = time.strftime("%Y%m%dT%H%M%S", time.gmtime(start_ns // 10**9))
        name = f"app/{date}.000000000Z_60.000000000s_{index + 1}.msgpack.gz"
        (directory / name).write_bytes(gzip.compress(msgpack.packb(window), 1))


def report_on_day(bench, name, file):
    window = unpack(file)
    directory = bench.sandbox.directory / name
    write_day(window, directory)
    # On a loaded machine the service gets less than its core, and its windows are smaller.
    bench.figure(f"{name}, the service's CPU in the window",
                 sum(window["threads"]["kernel_ns"]) / MINUTE_NS, "cores")
    bench.figure(f"{name}, a day on the disk", file.stat().st_blocks * 512 * DAY / MB, "MB", 50)
    options = "--history", directory, "--since", "2d"
    start_s, cpu_s = time.monotonic(), peers.reaped_cpu_seconds()
    bench.sandbox.profctl("report", *options)
    bench.figure(f"{name}, a report over the day", time.monotonic() - start_s, "s", 2)
    bench.figure(f"{name}, its CPU time", peers.reaped_cpu_seconds() - cpu_s, "s")
    report = json.loads(bench.sandbox.profctl("report", *options, "--json").stdout)
    assert report["recording"]["sample_count"] == DAY * window["recording"]["sample_count"]


def run(bench):
    # Windows end at multiples of their length, so a length within microseconds of the wanted one
    # makes the first end soon.
    first_end_s = time.time() + 3 + 15 * bench.scale
    window_s = first_end_s / round(first_end_s / (60 * bench.scale))
    with Sandbox() as first, Sandbox() as second:
        cases = {"sqlite3": (first, start_sqlite3(first), "signal"),
                 "python3": (second, start_python3(second), "bpf" if os.geteuid() == 0 else "auto")}
        histories = {name: start_daemon(*case, window_s) for name, case in cases.items()}
        time.sleep(first_end_s + 3 - time.time())
        before_s = {name: cpu_seconds(each.daemon.pid) for name, each in histories.items()}
        time.sleep(window_s)
        for name, history in histories.items():
            label = f"{name} ({cases[name][2]})"
            share = (cpu_seconds(history.daemon.pid) - before_s[name]) / window_s
            bench.figure(f"{label}, the daemon's CPU", 100 * share, "% of a core", 0.1)
            bench.figure(f"{label}, its peak memory",
                         procfs.size_bytes(history.daemon.pid, "VmHWM") / MB, "MB", 50)
            shutil.copy(history.files("app")[1], bench.sandbox.directory / f"{name}.gz")
    for name in cases:
        report_on_day(bench, name, bench.sandbox.directory / f"{name}.gz")
