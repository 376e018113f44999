"""The config file of `profd serve`: what it refuses, and what a reload keeps."""

import os
import signal
import socket

import pytest

from harness import procfs
from harness.history import History, private_copy, span
from harness.refusal import assert_refused
from harness.sandbox import ROOT

CLEAN = "[service web]\nunit = nginx\nrate = 49\n\n[service db]\nexecutable = /opt/my db/run\n"
LISTED = "web: unit nginx, at 49 Hz\ndb: executable /opt/my db/run, at 19 Hz\n"


def check(sandbox, content):
    (sandbox.directory / "c.conf").write_bytes(
        content if isinstance(content, bytes) else content.encode())
    return sandbox.profd("serve", "--config", "c.conf", "--check", check=False)


def test_a_file_as_people_save_it_means_the_same(sandbox):
    for content in (CLEAN, CLEAN.replace("\n", "\r\n"), "\ufeff" + CLEAN, CLEAN.rstrip(),
                    CLEAN.replace("\n", " \t\n\n    "), CLEAN.replace(" = ", "="),
                    CLEAN.replace("\n", "  # note\n; another\n"),
                    CLEAN.replace("[service", "[ Service ").replace("rate", "Rate"),
                    CLEAN.replace("/opt/my db/run", '"/opt/my db/run"'),
                    *(f"{CLEAN}[history]\nmax-age = {age}" for age in ("2w", "30 days", "1h30m"))):
        result = check(sandbox, content)
        assert (result.returncode, result.stdout) == (0, LISTED), (content, result.stderr)
    assert not sandbox.socket.exists()


def test_a_bad_file_is_refused_with_its_line(sandbox):
    for content, line, phrase in (
            ("rate = 5", 1, "before any [section]"),
            ("\n[servce a]", 2, "[service NAME]"),
            ("[service]", 1, "give it a name"),
            ("[service ../a]", 1, "is no name"),
            ("[service a\nunit = a", 1, "on a line by itself"),
            ("[service a]\n\n[history]", 1, "exactly one of"),
            ("[service a]\nunit = a\nall = yes", 1, "exactly one of"),
            ("[service a]\nunit = a\nengine = signal", 1, "needs BPF"),
            ("[service a]\nunit = a\nheap = yes", 1, "only with executable"),
            ("[service a]\nunit = a\n[service a]", 3, "on line 1 already"),
            ("[service a]\nunit = a\nunit = b", 3, "on line 2 already"),
            ("[service a]\nunit = a b", 2, "not the name of a unit"),
            ("[service a]\nunit =", 2, "empty"),
            ("[service a]\nunit", 2, "key = value"),
            ("[service a]\nrat = 5", 2, "no key 'rat'"),
            ("[service a]\nrate = 0", 2, "from 1 to"),
            ("[service a]\nkernel = maybe", 2, "yes nor no"),
            ("[service a]\nexecutable = redis", 2, "absolute"),
            ("[history]\nmax-age = 7", 2, "with its unit"),
            ("[history]\nmax-age = 3M", 2, "minutes or months"),
            ("[history]\nmax-age = 6 m", 2, "minutes or months"),
            ("[history]\nmax-age = 0d", 2, "with its unit"),
            ("[history]\nmax-age = 59 min\nwindow = 1h", 1, "shorter than one window"),
            ("[history]\nmax-size = 500", 2, "give a unit"),
            ("[history]\nwindow = 2h", 2, "between"),
            ("[history]\n# " + "x" * 5000, 2, "at most 4096"),
            (CLEAN.replace("\n", "\r"), 1, "CR alone"),
            (CLEAN.encode("utf-16"), 1, "UTF-8")):
        assert_refused(check(sandbox, content), f"c.conf:{line}: ", phrase)
    assert_refused(sandbox.profd("serve", "--config", "c.conf", check=False), "c.conf:1: ")
    assert_refused(sandbox.profd("serve", "--config", "absent", check=False), "No such file")
    assert_refused(sandbox.profd("serve", "--check", check=False), "--config", status=2)
    assert not sandbox.socket.exists()


def test_the_example_is_valid_with_and_without_its_comment_marks(sandbox):
    example = (ROOT / "systemd/profd.conf").read_text()
    result = check(sandbox, example)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    ours = example.partition("#[http]")[0].partition("#[push]")[0]
    result = check(sandbox, "\n".join(line[1:] for line in ours.splitlines() if line[1:2].strip()))
    assert len(result.stdout.splitlines()) == ours.count("[service "), result.stderr


def test_a_reload_keeps_open_windows_and_a_bad_one_changes_nothing(sandbox):
    history = History(sandbox)
    programs = {name: private_copy(sandbox, "shares", name) for name in ("same", "gone", "new")}
    workloads = {name: sandbox.converse(program) for name, program in programs.items()}
    lines = {name: f"executable = {program}\nrate = 250" for name, program in programs.items()}
    history.configure({name: lines[name] for name in ("same", "gone")}, window="1h")
    history.start(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    for name in ("same", "gone"):
        history.wait_for_pids(name, workloads[name].pid)
    (before,) = history.service("same")["recordings"]

    history.config.write_text("[service same]\nrate = fast\n")
    assert f"{history.config}:2: rate" in history.reload()
    assert ":2: rate" in sandbox.profctl("status").stdout
    assert history.service("gone")["targets"] == 1

    history.configure({name: lines[name] for name in ("same", "new")}, window="1h")
    assert "reloaded" in history.reload()
    history.wait_for_pids("new", workloads["new"].pid)
    assert not history.service("gone") and not history.state()["refusal"]
    assert history.files("gone") and not procfs.read(workloads["gone"].pid, "timers")
    assert history.service("same")["recordings"][0]["uid"] == before["uid"]

    history.configure({"same": lines["same"].replace("250", "99")}, window="1h")
    history.reload()
    procfs.wait_until(lambda: [10**9 // 99] == [
        each["period_ns"] for each in history.service("same").get("recordings", ())], "the rate")
    history.stop()
    assert span(history.windows("same")[0])[0] == before["start_unix_ns"]
    for workload in workloads.values():
        workload.finish()


def test_a_history_has_one_daemon_and_a_directory_of_its_own(sandbox):
    history = History(sandbox)
    history.configure({})
    history.start()
    history.state()  # it listens before it takes the directory, and answers after
    second = sandbox.profd("serve", "--config", history.config, "--socket", "other", check=False)
    assert_refused(second, "another profd keeps its history")
    history.directory = sandbox.directory / "open"
    history.directory.mkdir()
    history.directory.chmod(0o777)
    history.configure({})
    history.daemon.send_signal(signal.SIGHUP)
    procfs.wait_until(lambda: "others can write" in history.state()["refusal"], "the refusal")
    assert history.state()["directory"].endswith("/history")


def test_without_a_config_sighup_ends_the_daemon(daemon):
    daemon.send_signal(signal.SIGHUP)
    assert daemon.wait(procfs.PATIENCE_S) == 0


@pytest.fixture
def notifications(sandbox):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(str(sandbox.directory / "notify"))
        receiver.settimeout(procfs.PATIENCE_S)
        yield receiver


def test_a_supervisor_passes_the_socket_and_hears_of_each_state(sandbox, notifications):
    def expect(state):
        while (message := notifications.recv(100).decode()) != state:
            assert message == "WATCHDOG=1"

    history = History(sandbox)
    history.configure({})
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sandbox.socket))
        listener.listen()
        daemon = sandbox.spawn(
            "sh", "-c", 'LISTEN_PID=$$ exec "$@" 3<&0 </dev/null', "sh", sandbox.program("profd"),
            "serve", "--config", history.config, stdin=listener.fileno(),
            env={"LISTEN_FDS": "1", "NOTIFY_SOCKET": notifications.getsockname(),
                 "WATCHDOG_USEC": "90000", "PROFD_SOCKET": ""})
    assert str(sandbox.socket) in sandbox.profctl("status").stdout
    for state in ("READY=1", "WATCHDOG=1", "WATCHDOG=1"):
        expect(state)
    os.kill(daemon.pid, signal.SIGHUP)
    expect("RELOADING=1")
    expect("READY=1")
    daemon.terminate()
    expect("STOPPING=1")
    assert daemon.wait(procfs.PATIENCE_S) == 0 and sandbox.socket.exists()


def test_systemd_accepts_the_units_and_rates_them_as_hardened(sandbox):
    for template in (ROOT / "systemd").glob("*.in"):
        text = template.read_text().replace("@BINDIR@", str(sandbox.program("profd").parent))
        (sandbox.directory / template.stem).write_text(text.replace("@SYSCONFDIR@", "/etc"))
    units = "./profd.service", "./profd.socket", "./profd@.service"
    result = sandbox.run("systemd-analyze", "verify", "--man=no", *units)
    assert "profd" not in result.stdout + result.stderr
    sandbox.run("systemd-analyze", "security", "--offline=yes", "--threshold=50", units[0])
