"""Profiles whose events in time are known: waits, labels, markers, stalls and counters."""

from collections import Counter

from harness.profiles import HOSTILE_NAMES, PERIOD_NS, Builder

MAIN, WORKER, CHILD = ("loop", 100), ("worker", 101), ("child", 200)
MIB = 1 << 20
COLUMNS = {
    "labels": "rest key value", "portions": "node labels state time_ns",
    "waits": "time_ns duration_ns node labels state",
    "markers": "time_ns duration_ns thread name node kind",
    "counters": "time_ns process kind bytes",
}


def ns(seconds):
    return round(seconds * 1e9)


def pid_of(thread):
    return 200 if thread == CHILD else 100


class Story(Builder):
    def __init__(self, seconds=10, **recording):
        super().__init__(seconds, **recording)
        self.tables.update({table: {column: [] for column in columns.split()}
                            for table, columns in COLUMNS.items()})
        self.tables["samples"]["labels"] = []
        self.portions, self.details = Counter(), {}

    def thread(self, thread):
        process = self.row("processes", pid_of(thread), 1, "server", "server --fast")
        return self.row("threads", process, thread[1], thread[0], 0)

    def node(self, stack, thread):
        node, row = None, self.thread(thread)
        for names in stack:
            node = self.row("nodes", node, self.frame(names), row, 0, 0)
        return node

    def label_set(self, labels):
        label_set = None
        for key, value in (labels or {}).items():
            label_set = self.row("labels", label_set, key, value)
        return label_set

    def run(self, stack, at_s, count, thread=MAIN, labels=None):
        """That many periods from `at_s` on, each with a sample at its end."""
        node, label_set = self.node(stack, thread), self.label_set(labels)
        self.add(stack, count, thread, pid_of(thread))
        if labels:
            self.portions[node, label_set, "running"] += count * PERIOD_NS
        for index in range(count):
            self.append("samples", ns(at_s) + (index + 1) * PERIOD_NS, node, 1, label_set)

    def wait(self, stack, at_s, seconds, thread=MAIN, labels=None, state="blocked"):
        """With `at_s` None, the wait has left the ring."""
        node, label_set = self.node(stack, thread), self.label_set(labels)
        self.portions[node, label_set, state] += ns(seconds)
        if at_s is not None:
            self.append("waits", ns(at_s), ns(seconds), node, label_set, state)

    def mark(self, name, at_s, seconds=0, thread=MAIN, stack=None, kind=None):
        self.append("markers", ns(at_s), ns(seconds), thread and self.thread(thread), name,
                    stack and self.node(stack, thread),
                    kind or ("interval" if seconds else "instant"))

    def memory(self, at_s, rss, uss, process=0):
        self.append("counters", ns(at_s), process, "rss", rss)
        self.append("counters", ns(at_s), process, "uss", uss)

    def map(self):
        threads = self.tables["threads"]
        more = {column: [self.details.get(tid, {}).get(column, 0) for tid in threads["tid"]]
                for column in ("start_ns", "exit_ns", "heartbeat_count")}
        rows = [(*key, time_ns) for key, time_ns in self.portions.items()]
        more["main"] = [tid in (MAIN[1], CHILD[1]) for tid in threads["tid"]]
        return {**super().map(), "threads": {**threads, **more},
                "portions": {column: [row[index] for row in rows]
                             for index, column in enumerate(self.tables["portions"])}}


def event_loop():
    """Ten seconds by the wall. The loop serves for 20 ms in every 80, except that one request
    compacts for 320 ms. A worker lives for four seconds, and a child sleeps."""
    story = Story(mode="wall")
    for turn in range(125):
        at_s, labels = turn * 0.08, {"tenant": "a", "endpoint": "/search" if turn % 5 else "/login"}
        if turn == 50:
            story.run(["main", "serve", "compact"], at_s, 80, labels=labels)
            story.mark("request", at_s, 0.32)
            story.mark("stall", at_s, 0.32, stack=["main", "serve", "compact"], kind="stall")
        elif not 50 < turn < 54:
            story.run(["main", "serve", "parse"], at_s, 5, labels=labels)
            story.mark("request", at_s, 0.02)
            story.mark("decode", at_s + 0.004, 0.008)
            story.wait(["main", "poll"], at_s + 0.02, 0.06)
    story.run(["start", "compress"], 2, 250, WORKER)
    story.wait(["start", "compress"], 3, 1, WORKER, state="runnable")
    story.run(["start", "compress"], 4, 500, WORKER)
    story.wait(["main", "sleep"], 0, 10, CHILD)
    for at_s, caller in (2.5, "spill"), (4.5, "spill"), (5.5, "finish"):
        story.mark("flush", at_s, thread=WORKER, stack=["start", caller, "write_out"])
    story.mark("upload", 5.75, 0.25, WORKER, kind="unfinished")
    story.mark("deploy", 7, thread=None)
    for second in range(10):
        story.memory(second, (100 + 10 * second) * MIB, (60 + 10 * second) * MIB)
    story.memory(0, 8 * MIB, 2 * MIB, process=1)
    story.memory(5, 6 * MIB, 2 * MIB, process=1)
    story.details = {100: {"heartbeat_count": 122}, 101: {"start_ns": ns(2), "exit_ns": ns(6)}}
    return story


def hostile():
    story = Story(mode="wall")
    for index, name in enumerate(HOSTILE_NAMES):
        thread = name, 100 + index
        story.run(["main"], 0, 500, thread, {name: name})
        story.run(["main", name], 2 + index / 10, 20, thread)
        story.wait(["main", name, "wait"], 4, 6, thread)
        story.mark(name, 1, 3, thread, ["main", name])
        story.mark(name, 2 + index / 10, 0.08, thread, ["main", name], "stall")
    story.memory(0, 900 * MIB, 800 * MIB)
    return story


def sleepers(count, seconds):
    """One busy thread beside that many which never wake."""
    story = Story(seconds, mode="wall")
    story.run(["main", "work"], 0, seconds * 250)
    for index in range(count):
        story.wait(["start", "sleep"], 0, seconds, ("sleeper", 1000 + index))
    return story
