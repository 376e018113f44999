"""The test's end of the conversation that tests/workloads/workload.h describes."""

import os
import select

from harness import procfs


class Workload:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.measured = {}
        self._unread = b""

    def _next_line(self):
        while b"\n" not in self._unread:
            ready, _, _ = select.select([self.process.stdout], [], [], procfs.PATIENCE_S)
            assert ready, f"{self.process.args} hangs"
            data = os.read(self.process.stdout.fileno(), 65536)
            assert data, f"{self.process.args} ended with {self.process.wait(procfs.PATIENCE_S)}"
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode()

    def expect(self, wanted):
        """Reads up to that line. Only measurements may come before it."""
        while (line := self._next_line()) != wanted:
            name, _, value = line.partition("=")
            assert name.isidentifier() and value, f"{self.process.args}: {line}"
            self.measured[name] = int(value)

    def step(self, answer=None):
        """Asks for the next step, and waits for `answer` if there is one."""
        try:
            os.write(self.process.stdin.fileno(), b"\n")
        except BrokenPipeError:
            answer = "an answer from a workload that has ended"
        if answer:
            self.expect(answer)

    def run_for(self, cpu_s):
        try:
            procfs.wait_for_cpu(self.pid, cpu_s)
        except AssertionError:
            self.finish()  # says why, if the workload knows
            raise

    def finish(self):
        """Ends it, and fails unless all its own checks held. Returns what it measured."""
        self.process.stdin.close()
        self.expect("ok")
        assert self.process.wait(procfs.PATIENCE_S) == 0
        return self.measured
