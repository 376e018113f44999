"""The daemon's life, and the commands that control it."""

import json
import os
import signal
import socket
import stat
import struct
import subprocess
import time

import pytest

from harness import procfs
from harness.machine import MACHINE
from harness.refusal import assert_refused
from harness.sandbox import PYTHON

NO_SUCH_PID = 2 ** 22 + 1


def recordings(sandbox):
    return json.loads(sandbox.profctl("list", "--json").stdout)["recordings"]


def states(sandbox):
    targets = json.loads(sandbox.profctl("status", "--json").stdout)["targets"]
    return {target["pid"]: target["state"] for target in targets}


def test_recordings_come_and_go(sandbox):
    pid = sandbox.workload("shares").pid
    sandbox.profd("attach", pid, "--paused", "--rate", 100)
    assert (states(sandbox), recordings(sandbox)) == ({pid: "stopped"}, [])
    assert_refused(sandbox.profctl("dump", check=False), "profctl start")

    sandbox.profctl("start", "--title", "first")
    sandbox.wait_for_samples(pid, 3)
    sandbox.profctl("start", "--title", "second", "--rate", 200)
    first, second = recordings(sandbox)
    assert (first["title"], first["running"], first["period_ns"]) == ("first", False, 10_000_000)
    assert (second["title"], second["running"], second["period_ns"]) == ("second", True, 5_000_000)
    assert first["sampled_ns"] > 0
    assert sandbox.snapshot("--recording", first["uid"][:10])["recording"]["title"] == "first"
    assert_refused(sandbox.profctl("dump", "--recording", "z", check=False), "profctl list")
    assert all(word in sandbox.profctl("list").stdout for word in (first["uid"], "second"))
    assert all(word in sandbox.profctl("status").stdout for word in (second["uid"], "Ledger"))

    sandbox.profctl("reset")
    assert [each["running"] for each in recordings(sandbox)] == [True]
    sandbox.profctl("stop")
    assert states(sandbox) == {pid: "stopped"}
    sandbox.profctl("detach")
    assert states(sandbox) == {pid: "detached"} and len(recordings(sandbox)) == 1
    assert_refused(sandbox.profctl("start", check=False), f"profd attach {pid}")
    sandbox.profctl("reset")
    assert states(sandbox) == {}
    assert_refused(sandbox.profctl("stop", check=False), "no process is attached")


def test_choosing_among_several_targets(sandbox):
    one, two = (sandbox.spawn("sleep", "1000").pid for _ in range(2))
    assert sandbox.profd("attach", one, NO_SUCH_PID, two, check=False).returncode == 1
    assert_refused(sandbox.profctl("stop", check=False), one, two, "--pid", "--all")
    assert_refused(sandbox.profctl("stop", "-p", NO_SUCH_PID, check=False), "is not attached")
    assert states(sandbox) == {one: "sampling", two: "sampling"}
    sandbox.profctl("stop", "--all")
    sandbox.profctl("detach", "--pid", two)
    sandbox.profctl("start")
    assert states(sandbox) == {one: "sampling", two: "detached"}
    assert_refused(sandbox.profctl("reset", check=False), "--pid")
    sandbox.profctl("reset", "--all")
    assert states(sandbox) == {one: "sampling"}


def test_hostile_names_and_titles_stay_text(sandbox):
    target = sandbox.converse(PYTHON, "-c", r"""
open("/proc/self/comm", "wb").write(b"a\x1b[2J\n\xff'")
print("ready", flush=True); input()""")
    shown = sandbox.profd("attach", target.pid, "--title", "t\x1b]0;\x07\n\x9b\udcfe").stderr
    for command in (["status"], ["list"], ["status", "--json"], ["stop"]):
        result = sandbox.profctl(*command)
        shown += result.stdout + result.stderr
    assert shown.replace("\n", "").isprintable()
    assert recordings(sandbox)[0]["title"] == "t\x1b]0;\x07\n\x9b\ufffd"


def test_a_background_daemon_keeps_nothing_of_its_caller(sandbox):
    target = sandbox.spawn("sleep", "1000")
    reader, writer = os.pipe()
    caller = sandbox.spawn(*sandbox.profd_command("attach", target.pid, "--socket", "socket",
                                                  "--debug-dir", "."),
                           pass_fds=[writer], env={"PROFD_SOCKET": "elsewhere"})
    os.close(writer)
    assert caller.wait() == 0
    with open(reader) as pipe:
        os.set_blocking(reader, False)
        assert os.read(pipe.fileno(), 1) == b""
    daemon = sandbox.daemon_pid()
    assert {os.readlink(f"/proc/{daemon}/fd/{fd}") for fd in range(3)} == {"/dev/null"}
    assert os.readlink(f"/proc/{daemon}/cwd") == "/"
    assert os.getsid(daemon) not in (caller.pid, daemon)
    assert f"--debug-dir={sandbox.directory}/." in procfs.read(daemon, "cmdline")
    assert procfs.read(daemon, "comm") == "profd\n"
    assert stat.S_IMODE(sandbox.socket.stat().st_mode) == 0o600
    sandbox.profctl("shutdown")
    assert not list(sandbox.directory.iterdir())
    procfs.wait_until(lambda: not procfs.is_running(daemon), "the daemon's end")


def test_a_failed_attach_leaves_no_daemon(sandbox):
    assert_refused(sandbox.profd("attach", NO_SUCH_PID, check=False), "no such process")
    assert not list(sandbox.directory.iterdir())


def test_attaches_at_once_share_one_daemon(sandbox):
    pids = [sandbox.spawn("sleep", "1000").pid for _ in range(4)]
    gate, opener = os.pipe()
    callers = [sandbox.spawn("sh", "-c", 'read go; exec "$@"', "sh", sandbox.program("profd"),
                             "attach", pid, stdin=gate) for pid in [NO_SUCH_PID] * 2 + pids]
    os.close(opener)
    os.close(gate)
    assert [caller.wait() for caller in callers] == [1, 1, 0, 0, 0, 0]
    assert states(sandbox) == dict.fromkeys(pids, "sampling")


def test_a_second_daemon_is_refused(sandbox, daemon):
    assert_refused(sandbox.profd("serve", check=False), "already listens")
    assert sandbox.daemon_pid() == daemon.pid


def test_a_stale_socket_is_named_and_then_replaced(sandbox, daemon):
    daemon.kill()
    daemon.wait()
    assert_refused(sandbox.profctl("status", check=False), "stale", "profd attach")
    target = sandbox.spawn("sleep", "1000")
    sandbox.profd("attach", target.pid)
    assert states(sandbox) == {target.pid: "sampling"}


def test_what_else_is_at_the_path_is_left_alone(sandbox):
    assert_refused(sandbox.profctl("status", check=False), "no daemon is running")
    sandbox.socket.write_text("precious")
    assert_refused(sandbox.profd("serve", check=False), "not a socket")
    assert_refused(sandbox.profd("attach", NO_SUCH_PID, check=False), "not a socket")
    assert sandbox.socket.read_text() == "precious"
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(sandbox.directory / "other"))
        other.listen()
        assert_refused(sandbox.profd("serve", "--socket", "other", check=False), "already listens")


@pytest.mark.parametrize("path, phrase", [("no/such", "No such file"), ("x" * 200, "longer than")])
def test_an_unusable_socket_path_is_explained(sandbox, path, phrase):
    result = sandbox.profd("attach", NO_SUCH_PID, "--socket", path, check=False)
    assert_refused(result, phrase, "--socket")


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGINT", "SIGHUP", "socket removed"])
def test_the_daemon_detaches_when_it_ends(sandbox, ending):
    daemon = sandbox.serve(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    workload = sandbox.workload("shares")
    caught = procfs.fields(workload.pid)["SigCgt"]
    sandbox.attach(workload, "--engine", "signal")
    assert procfs.fields(workload.pid)["SigCgt"] != caught
    if ending in signal.Signals.__members__:
        daemon.send_signal(signal.Signals[ending])
    else:
        sandbox.socket.unlink()
    assert daemon.wait(procfs.PATIENCE_S) == (ending == "socket removed")
    assert procfs.fields(workload.pid)["SigCgt"] == caught
    assert not list(sandbox.directory.iterdir())
    workload.finish()


def test_the_daemon_sleeps_while_nothing_is_sampled(sandbox, daemon):
    def switches():
        return {tid: (status["State"][0], status["voluntary_ctxt_switches"])
                for tid, status in procfs.thread_fields(daemon.pid).items()}

    def sleeps_through():
        before = switches()
        time.sleep(1.2)
        return switches() == before and {state for state, _ in before.values()} == {"S"}

    workload = sandbox.workload("shares")
    sandbox.attach(workload)
    with sandbox.connect() as client:
        client.request("stop")
        workload.process.send_signal(signal.SIGSTOP)
        procfs.wait_until(sleeps_through, "the daemon to rest", 15)


def kernel_thread(sandbox):
    if not os.path.exists("/proc/2/comm") or procfs.read(2, "comm") != "kthreadd\n":
        pytest.skip("no kernel thread is visible in this PID namespace")
    return 2


def zombie(sandbox):
    process = sandbox.spawn("true")
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    return process.pid


def program_32_bit(sandbox):
    base, start = 0x10000, 84
    size = start + len(MACHINE.PAUSE_32_BIT)
    header = struct.pack("<16s2H5I6H", b"\x7fELF\1\1\1", 2, MACHINE.ELF_32_MACHINE, 1,
                         base + start, 52, 0, 0x5000000, 52, 32, 1, 0, 0, 0)
    segment = struct.pack("<8I", 1, 0, base, base, size, size, 5, base)
    (sandbox.directory / "pause").write_bytes(header + segment + MACHINE.PAUSE_32_BIT)
    (sandbox.directory / "pause").chmod(0o755)
    try:
        subprocess.run([sandbox.directory / "pause"], timeout=0.05)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    except subprocess.TimeoutExpired:
        return sandbox.spawn("./pause").pid


@pytest.mark.parametrize("make_target, phrase", [
    (lambda _: NO_SUCH_PID, "no such process"),
    (kernel_thread, "kernel thread"),
    (zombie, "zombie"),
    (program_32_bit, "32-bit"),
])
def test_a_bad_target_is_refused_and_costs_nothing(sandbox, make_target, phrase):
    pid = make_target(sandbox)
    good = sandbox.spawn("sleep", "1000").pid
    sandbox.profd("attach", good)
    output = sandbox.directory / "old.msgpack"
    output.write_text("precious")
    assert_refused(sandbox.profd("attach", pid, check=False), phrase, pid)
    assert_refused(sandbox.profd("attach", pid, "-d", 1, "-o", output, check=False), phrase, pid)
    assert output.read_text() == "precious"
    assert states(sandbox) == {good: "sampling"}
