"""Profiles with known contents, written with a stock msgpack library."""

import json
import random
from collections import Counter

import msgpack
import pytest

from harness.sandbox import ROOT

PERIOD_NS = 4_000_000
START_UNIX_S = 1_700_000_000  # 2023-11-14T22:13:20Z
HOSTILE_NAMES = ["semi;colon", "new\nline", "quo\"te's", "</script><script>window.hacked=1//",
                 "<!--<script>", "<img src=x onerror='window.hacked=1'>", "\x1b[2J\x9b\x07",
                 "\u202eflip", "]]>&amp;\uffff", "#hash", "ends in 42", "0xdead", "%s%n",
                 "\u65e5\u672c\u8a9e", b"bad\xff\xfe"]
COLUMNS = {
    "processes": "pid parent_pid name command", "threads": "process tid name kernel_ns",
    "modules": "path build_id", "functions": "name system_name file module kind",
    "frames": "address module function line inlined_into",
    "nodes": "parent frame thread self_ns total_ns", "samples": "time_ns node periods",
    "losses": "kind thread reason count time_ns", "notes": "text",
}


class Builder:
    """Stacks are lists of names, outermost first; a tuple in one is a chain of inlined calls."""

    def __init__(self, seconds=10, **recording):
        self.recording = {
            "uid": "0123456789abcdef", "title": "", "host": "here", "engine": "signal (SIGPROF)",
            "engine_reason": "", "start_unix_ns": START_UNIX_S * 10**9,
            "duration_ns": seconds * 10**9, "period_ns": PERIOD_NS, "running": False,
            "sample_count": 0, "children_ns": 0, "unit": "nanoseconds", "metric": "",
            "imported": False, "selection": "", "hidden_ns": 0, **recording}
        self.tables = {table: {column: [] for column in columns.split()}
                       for table, columns in COLUMNS.items()}
        self._rows = {}
        self.row("modules", "/lib/libwork.so (deleted)", "ab12")
        self.row("modules", "/bin/server", "cd34")

    def append(self, table, *values):
        for column, value in zip(self.tables[table].values(), values, strict=True):
            column.append(value)
        return len(column) - 1

    def row(self, table, *values):
        if (table, values) not in self._rows:
            self._rows[table, values] = self.append(table, *values)
        return self._rows[table, values]

    def frame(self, names):
        frame = None
        for name in names if isinstance(names, tuple) else (names,):
            synthetic = name in ("[unsampled]", "[truncated]")
            module = None if synthetic else int(name == "main")
            function = self.row("functions", name, "", "work.c", module,
                                "synthetic" if synthetic else "named")
            frame = self.row("frames", 0x1000 + function, module, function, function + 1, frame)
        return frame

    def add(self, stack, count, thread=("main", 100), pid=100, at_s=None):
        """`count` periods; with `at_s`, as samples that follow each other from then on."""
        process = self.row("processes", pid, 1, "server", "server --fast")
        thread = self.row("threads", process, thread[1], thread[0], 0)
        node, nodes = None, self.tables["nodes"]
        for names in stack:
            node = self.row("nodes", node, self.frame(names), thread, 0, 0)
            nodes["total_ns"][node] += count * PERIOD_NS
        nodes["self_ns"][node] += count * PERIOD_NS
        self.tables["threads"]["kernel_ns"][thread] += count * PERIOD_NS
        if stack[0] in ("[unsampled]", "[truncated]"):
            self.append("losses", stack[0][1:-1], thread, "for a test", 0, count * PERIOD_NS)
        if stack[0] != "[unsampled]":
            self.recording["sample_count"] += count
        for index in range(0 if at_s is None else count):
            self.append("samples", int(at_s * 1e9) + index * PERIOD_NS, node, 1)
        return self

    def map(self):
        return {"version": 1, "recording": self.recording, **self.tables}

    def save(self, path):
        path.write_bytes(msgpack.packb(self.map(), use_bin_type=False))
        return path


def server():
    """1,000 periods: two processes, three threads, recursion, inlining and both kinds of loss."""
    return (Builder()
            .add(["main", "serve", ("parse", "scan")], 300, at_s=0)
            .add(["main", "serve", "parse"], 100, at_s=2)
            .add(["main", "serve", "eval", "eval", "apply", "eval"], 200, at_s=5)
            .add(["main", "log"], 4, at_s=8)
            .add(["[unsampled]"], 36)
            .add(["start", "compress", "scan"], 250, thread=("worker", 101), at_s=5)
            .add(["[truncated]", "scan"], 10, thread=("worker", 101), at_s=7)
            .add(["main", "backup"], 100, thread=("child", 200), pid=200, at_s=9))


def hostile():
    builder = Builder(title=HOSTILE_NAMES[3] + HOSTILE_NAMES[6])
    for index, name in enumerate(HOSTILE_NAMES):
        builder.add([name, "main", name], 10, thread=(name, 100 + index), at_s=0)
    builder.append("notes", HOSTILE_NAMES[5] + HOSTILE_NAMES[6])
    return builder


def random_stacks(seed, count=200, names=12):
    generator = random.Random(seed)
    stacks = Counter()
    for _ in range(count):
        stack = tuple(f"f{generator.randrange(names)}" for _ in range(generator.randint(1, 9)))
        stacks[stack] += generator.randint(1, 50)
    return stacks


def save_folded(path, stacks):
    path.write_text("".join(f"{';'.join(stack)} {count}\n" for stack, count in stacks.items()))
    return path


def costs_of(stacks):
    """Each function's (self, total), worked out the slow and plain way."""
    own, total = Counter(), Counter()
    for stack, count in stacks.items():
        own[stack[-1]] += count
        for name in set(stack):
            total[name] += count
    return {name: (own[name], total[name]) for name in total}


def report(sandbox, path, view, *options):
    return json.loads(sandbox.profctl("report", path, "--view", view, "--json", *options).stdout)


def flat(sandbox, path, *options, step=PERIOD_NS):
    """profctl's own (self, total) of each function, in units of `step`."""
    return {row["name"]: (row["self"] / step, row["total"] / step)
            for row in report(sandbox, path, "flat", *options)["functions"]}


def sample_file(name):
    path = ROOT.parent / "shared/samples" / name
    if not path.exists():
        pytest.skip(f"other tools' sample files are not in {path.parent}")
    return path
