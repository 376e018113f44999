"""The examples in the README and in docs/, and a shell that runs them as they are written."""

import os
import pty
import re
import select

from harness import procfs
from harness.sandbox import ROOT

# The examples' pids, and their lengths of time, which no test can wait for.
PIDS = r"\b(1234|4242)\b|\$\(pidof [\w-]+\)"
SHORTER = {r"-d \d+s": "-d 200ms", r"\+60s": "+50ms", r"-seconds 10": "-seconds 1",
           r"pprof/profile$": "pprof/profile?seconds=0.3"}


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    return [text for kind, text in found if kind == language]


def commands(page, block):
    """The lines of the page's shell example with that index, without their comments."""
    return [re.sub(r"\s+# .*", "", line) for line in blocks(page, "sh")[block].splitlines()]


def commands_in_table(page, title):
    """Those in the table that has a column of that title."""
    table = re.search(rf"\| {title} \|.*?\n\n", (ROOT / page).read_text(), re.S)[0]
    return re.findall(r"`(prof(?:d|ctl) [^`]*)`", table)


class Shell:
    """Has profd and profctl on its path. `sudo` is left out: it would leave the sandbox."""

    def __init__(self, sandbox, pid=None, **env):
        self.sandbox, self.pid = sandbox, pid
        self.env = {"PATH": f"{sandbox.program('profd').parent}:{sandbox.env['PATH']}",
                    "TERM": "xterm", **env}
        sandbox.program("profctl")

    def run(self, line, shell="bash", statuses=(0,)):
        """Returns all that it wrote."""
        line = re.sub(PIDS, str(self.pid), line.removeprefix("sudo "))
        for long, short in SHORTER.items():
            line = re.sub(long, short, line)
        if line.startswith("profctl top"):
            return self._browse(line)
        strict = ["-eo", "pipefail"] if shell == "bash" else []
        result = self.sandbox.run(shell, *strict, "-c", line, env=self.env, check=False)
        assert result.returncode in statuses, f"{line}: {result.stderr}"
        return result.stdout + result.stderr

    def _browse(self, line):
        master, slave = pty.openpty()
        with open(master, "r+b", buffering=0) as terminal:
            top = self.sandbox.spawn("setsid", "--ctty", "--wait", "sh", "-c", line, stdin=slave,
                                     stdout=slave, env=self.env, start_new_session=False)
            os.close(slave)
            shown = b""
            while b"q quit" not in shown:
                assert select.select([terminal], [], [], procfs.PATIENCE_S)[0], shown
                shown += terminal.read(65536)
            terminal.write(b"q")
            assert top.wait(procfs.PATIENCE_S) == 0
        return shown.decode()
