"""Each thread's time in the snapshot of a wall recording."""

from collections import Counter

from harness.annotations import Annotations

UNSAMPLED = "[unsampled]"


class ThreadTime:
    """`stacks[state]` has nanoseconds by stack; a stack is a tuple of names, leaf first."""

    def __init__(self, row, duration_ns):
        vars(self).update(row)
        self.life_ns = (row["exit_ns"] or duration_ns) - row["start_ns"]
        self.stacks = {state: Counter() for state in ("running", "runnable", "blocked", "unknown")}
        self.waits = []

    def ns(self, *states, through=None):
        return sum(ns for state in states or self.stacks for stack, ns in self.stacks[state].items()
                   if through is None or through in stack)

    def commonest(self, state="blocked"):
        return self.stacks[state].most_common(1)[0][0]


class Waits(Annotations):
    def __init__(self, snapshot):
        super().__init__(snapshot)
        self.recording = snapshot["recording"]
        self.threads = [ThreadTime(row, self.recording["duration_ns"])
                        for row in self.rows("threads")]
        owners = [self.threads[thread] for thread in snapshot["nodes"]["thread"]]
        for node, ns in enumerate(snapshot["nodes"]["self_ns"]):
            if ns:
                owners[node].stacks["running"][tuple(self.stack(node))] += ns
        for row in self.rows("portions"):
            if row["state"] != "running":
                stack = tuple(self.stack(row["node"]))
                owners[row["node"]].stacks[row["state"]][stack] += row["time_ns"]
        for row in sorted(self.rows("waits"), key=lambda row: row["time_ns"]):
            owners[row["node"]].waits.append({**row, "stack": self.stack(row["node"])})

    def named(self, name):
        thread, = (thread for thread in self.threads if thread.name == name)
        return thread

    def assert_adds_up(self):
        """No thread's waits overlap, and its CPU time and its waits make up its life."""
        for thread in self.threads:
            ends = [0] + [wait["time_ns"] + wait["duration_ns"] for wait in thread.waits]
            assert all(wait["time_ns"] >= end for wait, end in zip(thread.waits, ends)), thread.name
            if thread.tid:
                off_ns = max(thread.life_ns - thread.kernel_ns, 0)
                assert thread.ns("runnable", "blocked", "unknown") == off_ns, thread.name
