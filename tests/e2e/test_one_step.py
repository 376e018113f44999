"""`profd attach -d` and `profd run`: the profile is kept, and the command notices nothing."""

import fcntl
import os
import pty
import re
import resource
import select
import shutil
import signal
import subprocess
import termios

import msgpack
import pytest

from harness import procfs
from harness.refusal import assert_refused
from harness.sandbox import PYTHON

BUSY = "import time\nwhile time.process_time() < 0.3: pass"


def saved_profile(sandbox, summary):
    (file,) = sandbox.directory.glob("profd-*.msgpack")
    assert file.name in summary
    return msgpack.unpackb(file.read_bytes())


def state(pid):
    return procfs.fields(pid)["State"][0]


class Terminal:
    """A command on a pseudo-terminal of its own."""

    def __init__(self, sandbox, *command):
        self.master, slave = pty.openpty()
        self.process = sandbox.spawn(*command, stdin=slave, stdout=slave, stderr=slave,
                                     env={"TERM": "vt100", "PS1": "prompt> "},
                                     preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(slave)
        self.unread = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.master], [], [], procfs.PATIENCE_S)[0], self.unread
            self.unread += os.read(self.master, 4096).decode(errors="replace")
        self.unread = self.unread[match.end():]
        return match

    def type(self, keys, answer):
        os.write(self.master, keys.encode())
        return self.expect(answer)


@pytest.mark.parametrize("ending", ["time", "SIGINT", "SIGTERM", "exit"])
def test_attach_keeps_the_profile(sandbox, ending):
    workload = sandbox.workload("shares")
    profd = sandbox.spawn(
        *sandbox.profd_command("attach", workload.pid, "-d", "300ms" if ending == "time" else "1h"),
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert "sampling shares" in profd.stderr.readline()
    workload.run_for(0.1)
    if ending == "exit":
        workload.finish()
    elif ending != "time":
        profd.send_signal(signal.Signals[ending])
    assert profd.wait(procfs.PATIENCE_S) == 0 and profd.stdout.read() == ""
    summary = profd.stderr.read()
    assert "spin" in summary or "sixty" in summary
    assert saved_profile(sandbox, summary)["recording"]["sample_count"] > 0
    assert not sandbox.socket.exists()


def test_a_bad_output_path_fails_before_anything_runs(sandbox):
    result = sandbox.profd("run", "-o", "no/such", "touch", "ran", check=False)
    assert_refused(result, "no/such", "No such file")
    assert not list(sandbox.directory.iterdir())


def test_a_full_disk_is_a_failure_but_the_profile_is_rescued(sandbox):
    result = sandbox.profd("run", "-o", "/dev/full", PYTHON, "-c", BUSY, check=False)
    assert result.returncode == 1 and "No space left" in result.stderr
    assert saved_profile(sandbox, result.stderr)["recording"]["sample_count"] > 0


def test_a_write_that_fails_leaves_the_old_file(sandbox):
    output = sandbox.directory / "old.msgpack"
    output.write_text("precious")
    profd = sandbox.spawn(*sandbox.profd_command("run", "-o", output, "sh", "-c", "echo; read x"),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    profd.stdout.readline()
    resource.prlimit(profd.pid, resource.RLIMIT_FSIZE, (64, 64))
    assert b"File too large" in profd.communicate(b"\n")[1] and profd.returncode == 1
    assert output.read_text() == "precious" and list(sandbox.directory.iterdir()) == [output]


def test_binary_is_not_written_to_a_terminal(sandbox):
    with Terminal(sandbox, *sandbox.profd_command("run", "-o", "-", "true")) as terminal:
        terminal.expect("not written to a terminal")
        assert terminal.process.wait() == 1


def test_a_read_only_directory_sends_the_profile_elsewhere(sandbox):
    result = sandbox.profd("run", PYTHON, "-c", BUSY, cwd="/proc")
    assert saved_profile(sandbox, result.stderr)


@pytest.mark.parametrize("script, status", [
    ("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", -15), ("kill -SEGV $$", -11),
    ("kill -KILL $$", -9),
])
def test_run_ends_as_its_command_does(sandbox, script, status):
    result = sandbox.profd("run", "sh", "-c", f"ulimit -c 0; cat; echo err >&2; {script}",
                           input="in\n", check=False)
    assert (result.returncode, result.stdout) == (status, "in\n")
    assert result.stderr.startswith("err\n") and saved_profile(sandbox, result.stderr)


def test_a_command_that_ends_at_once_has_a_profile(sandbox):
    for _ in range(5):
        sandbox.profd("run", "true")
    assert len(list(sandbox.directory.glob("profd-true-*.msgpack"))) == 5


@pytest.mark.parametrize("command, status", [("no-such-command", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_be_run(sandbox, command, status):
    assert_refused(sandbox.profd("run", command, check=False), command, status=status)
    assert not list(sandbox.directory.iterdir())


def test_a_command_that_cannot_be_profiled_runs_all_the_same(restricted):
    os.chmod(shutil.copy("/bin/sh", restricted.directory), 0o111)  # unreadable, so not dumpable
    profd = restricted.spawn(*restricted.profd_command("run", "./sh", "-c", "cat; exit 5"),
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert re.search(b"runs without being profiled.*not dumpable", profd.stderr.readline())
    assert (profd.communicate(b"done")[0], profd.returncode) == (b"done", 5)


def test_the_command_inherits_exactly_what_profd_did(sandbox):
    def peculiar():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 1000))
        os.dup2(1, 9)
        os.close(0)

    def observe(*command):
        return sandbox.run(*command, preexec_fn=peculiar, close_fds=False).stdout

    for command in (("grep", "-E", "Sig(Ign|Blk)", "/proc/self/status"), ("env",),
                    ("cat", "/proc/self/limits"), ("sh", "-c", "echo ok >&9; test ! -e /dev/fd/0")):
        lines = observe(*sandbox.profd_command("run", *command)).splitlines()
        added = {line for line in lines
                 if line.startswith(("PROFD_MARKERS_1=", "INTEL_LIBITTNOTIFY64="))}
        assert len(added) == (2 if command == ("env",) else 0)
        assert [line for line in lines if line not in added] == observe(*command).splitlines()


def test_a_pipe_that_the_command_closes_is_closed(sandbox):
    profd = sandbox.spawn(*sandbox.profd_command("run", "sh", "-c", "exec >&-; read x"),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert select.select([profd.stdout], [], [], procfs.PATIENCE_S)[0]
    assert profd.stdout.read() == b"" and profd.poll() is None


def test_each_signal_arrives_once(sandbox):
    # Real-time signals queue, so a second delivery would be seen before the next signal.
    workload = sandbox.converse(*sandbox.profd_command("run", PYTHON, "-c", """
import signal
wanted = {signal.SIGTERM, signal.SIGRTMIN, signal.SIGRTMIN + 1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while True: print(signal.sigwait(wanted) + 0, flush=True)"""))
    for send in (os.kill, os.killpg, os.kill):
        send(workload.pid, signal.SIGRTMIN)
        workload.expect(str(int(signal.SIGRTMIN)))
        os.kill(workload.pid, signal.SIGRTMIN + 1)
        workload.expect(str(signal.SIGRTMIN + 1))
    os.kill(workload.pid, signal.SIGTERM)
    workload.expect("15")


def test_profd_stops_and_goes_on_with_its_command(sandbox):
    workload = sandbox.converse(*sandbox.profd_command("run", sandbox.program("shares")))
    command = procfs.children(workload.pid)[0]
    for stop, stopped, continued in ((os.kill, command, command), (os.kill, command, workload.pid),
                                     (os.killpg, workload.pid, workload.pid)):
        stop(stopped, signal.SIGSTOP)
        procfs.wait_until(lambda: state(workload.pid) == "T", "profd to stop")
        os.kill(continued, signal.SIGCONT)
        procfs.wait_for_cpu(command, 0.05)
        procfs.wait_until(lambda: state(workload.pid) != "T", "profd to go on")
    workload.finish()


def test_the_command_outlives_a_killed_profd(sandbox):
    workload = sandbox.converse(*sandbox.profd_command("run", sandbox.program("shares")))
    command, witness = procfs.children(workload.pid)
    procfs.wait_until(lambda: "profd" not in procfs.read(witness, "cmdline"), "its own name")
    workload.process.kill()
    procfs.wait_until(lambda: not procfs.is_running(witness), "the witness to end")
    procfs.wait_for_cpu(command, 0.05)
    workload.process.stdin.close()
    workload.expect("ok")


def test_job_control_in_a_shell(sandbox):
    with Terminal(sandbox, "bash", "--norc") as shell:
        shell.expect("prompt> ")
        shell.type(f"{sandbox.program('profd')} run sed -u s/a/b/\n", "\n")
        shell.type("a1\n", "b1")
        shell.type("\x1a", r"Stopped[\s\S]*prompt> ")
        shell.type("fg\n", "s/a/b/")
        shell.type("a2\n", "b2")
        shell.type("\x03", r"Saved in[\s\S]*prompt> ")
        shell.type("echo status $?\n", "status 130")


@pytest.mark.parametrize("command", [("bash", "--norc"), ("dash", "-i")])
def test_an_interactive_shell_under_run(sandbox, command):
    with Terminal(sandbox, *sandbox.profd_command("run", *command)) as shell:
        shell.expect("prompt> ")
        shell.type("sh -c 'echo $((6 * 7)); exec sleep 1000'\n", "42")
        shell.type("\x03", "prompt> ")
        shell.type("seq 3 | sort -r | tr -d '\\n'\n", "321")
        shell.type("exit 9\n", "Saved in")
        assert shell.process.wait(procfs.PATIENCE_S) == 9


def test_vim_under_run(sandbox):
    with Terminal(sandbox, "bash", "--norc") as shell:
        shell.expect("prompt> ")
        shell.type(f"{sandbox.program('profd')} run vim -N -u NONE -i NONE note\n", "New")
        shell.type("ihello\x1b:suspend\r", r"Stopped[\s\S]*prompt> ")
        shell.type("fg\n", "hello")
        shell.type(":wq\r", r"Saved in[\s\S]*prompt> ")
        shell.type("echo status $?\n", "status 0")
    assert (sandbox.directory / "note").read_text() == "hello\n"
