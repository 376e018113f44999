"""profctl top, in tmux."""

import re

import pytest

from harness import heap, procfs, profiles
from harness.history import History, private_copy


class Terminal:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def tmux(self, *words, **options):
        return self.sandbox.run("tmux", "-u", "-f", "/dev/null", "-S", "tmux", *words,
                                **options).stdout

    def start(self, *arguments):
        self.tmux("new-session", "-d", "-x", 100, "-y", 30, "/bin/sh", "-c",
                  '"$@"; echo "status $?"; exec cat', "-", self.sandbox.program("profctl"), "top",
                  *arguments)

    def expect(self, pattern, *keys):
        """Presses the keys, and waits for the screen to match."""
        if keys:
            self.tmux("send-keys", *keys)
        return procfs.wait_until(
            lambda: re.search(pattern, self.tmux("capture-pane", "-p"), re.S), pattern)


@pytest.fixture
def terminal(sandbox):
    terminal = Terminal(sandbox)
    yield terminal
    terminal.tmux("kill-server", check=False)


@pytest.fixture
def server(terminal, sandbox):
    terminal.start(profiles.server().save(sandbox.directory / "p"))
    terminal.expect(r"4.00 s charged, 3.86 s sampled.*by self *\n 56.0%[^\n]* scan")
    return terminal


def test_sort_help_and_quit(server):
    server.expect(r"by total *\n[^\n]* main", "s")
    server.expect(r"by name *\n[^\n]*truncated", "s")
    server.expect("pause the display", "?")
    server.tmux("resize-window", "-x", 20, "-y", 3)
    server.expect("status 0", "q")


def test_focus_exclude_undo_and_restore(server):
    server.expect(r"2.24 s shown \(56.0%\)  --focus scan.*100.0%", "f")
    screen = server.expect(r".*--exclude parse.*restore", "/pars", "Enter", "Escape", "x")[0]
    assert re.search(r"53.6% +1.20 s +53.6% +1.20 s +serve", screen)
    server.expect(r"--focus scan *\n.* parse", "u")
    server.expect(r"4.00 s shown \(100.0%\) *\n.* eval", "r")


def test_callers_expand_and_search(server):
    server.expect(r"Callers.*- scan.*30.0%[^\n]*\+ parse.*25.0%[^\n]*\+ compress", "c")
    server.expect(r"- parse *\n[^\n]*\+ serve", "Down", "Right")
    server.expect(r"\+ parse", "Left")
    server.expect(r"Tree.*- main.*\+ \[truncated\]", "t", "t")
    server.expect(r"- \[truncated\].*3 found", "/SCAN", "Enter")


def test_hostile_names_stay_text(terminal, sandbox):
    terminal.start(profiles.hostile().save(sandbox.directory / "p"))
    terminal.expect(r"Self.*\?\[2J\?\?.*new\?line.*\u65e5\u672c\u8a9e")


def test_it_follows_the_daemon_and_pauses(terminal, sandbox):
    workload = sandbox.workload("shares", 1)
    sandbox.profd("attach", workload.pid)
    terminal.start("--interval", "100ms")
    first = terminal.expect(r"\[live\].*?(In [^:]*):.*sixty")[1]
    terminal.expect(rf"\n(?!{first})In ")
    paused = terminal.expect(r"\[paused\].*?(In [^:]*):", "p")[1]
    workload.run_for(0.4)
    assert terminal.expect(r"In [^:]*")[0] == paused
    sandbox.profctl("stop")
    assert terminal.expect(r"\[ended\].*?(In [^:]*):.*sixty", "p")[1] != paused
    workload.finish()


def test_it_needs_a_terminal(sandbox):
    result = sandbox.profctl("top", profiles.server().save(sandbox.directory / "p"), check=False)
    assert result.returncode == 1 and "profctl report" in result.stderr


def test_it_follows_the_history(terminal, sandbox):
    history = History(sandbox)
    program = private_copy(sandbox, "shares")
    workload = sandbox.converse(program)
    history.configure({"app": f"executable = {program}\nrate = 250"})
    history.start()
    history.wait_for_pids("app", workload.pid)
    terminal.start("--interval", "100ms")
    first = terminal.expect(r"\[live\].*?(In [^:]*):.*sixty")[1]
    terminal.expect(rf"\n(?!{first})In ")


def test_it_shows_the_heap(terminal, sandbox):
    terminal.start(heap.record_leak(sandbox), "--metric", "heap-live")
    terminal.expect(r"256 MiB shown.*100.0% +256 MiB +100.0% +256 MiB +leak")
    terminal.expect(r"Callers.*- leak.*256 MiB[^\n]* work", "c")
