"""The units of systemd/, under a real systemd; and steps of the real clock."""

import json
import shutil
import time
from pathlib import Path

import pytest

from harness import procfs
from harness.client import Client
from harness.fleet import Fleet, basic
from harness.history import History, private_copy, span
from harness.pprof import stacks_of
from harness.pyroscope import Pyroscope, certificate
from harness.sandbox import BUILD, ROOT, Sandbox
from harness.units import UNITS, fit_to_guest, write_unit

CONFIG = Path("/run/etc/profd/profd.conf")
STATE = Path("/var/lib/profd")


class System(History):
    """The installed units. Clients find the socket as they would on any machine."""

    def __init__(self, sandbox):
        super().__init__(sandbox, STATE)
        self.config = CONFIG
        self.units = []
        del sandbox.env["PROFD_SOCKET"]

    def systemctl(self, *arguments, **options):
        return self.sandbox.run("systemctl", *arguments, **options)

    def show(self, unit, name):
        return self.systemctl("show", "--value", "-p", name, unit).stdout.strip()

    def start_unit(self, name, command, settings=""):
        write_unit(name, command, settings)
        self.units.append(name)
        self.systemctl("start", name)

    def wait_for_stacks(self, name, *functions):
        def found():
            time.sleep(2)  # emulation leaves little CPU time for the daemon
            result = self.sandbox.profctl("dump", "--service", name, "--format", "folded",
                                          check=False)
            return any(all(function in line for function in functions)
                       for line in result.stdout.splitlines())

        try:
            procfs.wait_until(found, f"{functions} in {name}")
        except AssertionError as failure:
            report = self.sandbox.profctl("report", "--service", name, check=False).stdout
            raise AssertionError(f"{failure}\n{report}\n{self.log}") from None

    @property
    def log(self):
        return self.journal()

    def journal(self, *options):
        return self.sandbox.run("journalctl", "-t", "profd", "-o", "cat", *options).stdout


@pytest.fixture(scope="module")
def installed():
    CONFIG.parent.mkdir(parents=True, exist_ok=True)
    for template in (ROOT / "systemd").glob("*.in"):
        text = template.read_text().replace("@BINDIR@", str(BUILD))
        (UNITS / template.stem).write_text(text.replace("@SYSCONFDIR@", str(CONFIG.parents[1])))
    fit_to_guest()
    with Sandbox() as sandbox:
        sandbox.run("systemctl", "daemon-reload")
        sandbox.run("systemctl", "start", "systemd-journald")


@pytest.fixture
def system(installed, bpf):
    system = System(bpf)
    yield system
    system.systemctl("stop", "profd@*", "profd", "profd.socket", *system.units)
    shutil.rmtree(STATE, ignore_errors=True)


def test_a_client_starts_the_daemon_and_a_bad_reload_changes_nothing(system):
    shutil.copy(ROOT / "systemd/profd.conf", CONFIG)
    system.systemctl("start", "profd.socket")
    assert system.show("profd", "ActiveState") == "inactive"
    assert system.state()["directory"] == str(STATE)
    assert system.show("profd", "ActiveState") == "active"
    assert STATE.stat().st_mode & 0o777 == 0o700
    pid = system.show("profd", "MainPID")
    assert procfs.fields(pid)["Seccomp"] == "2" and procfs.fields(pid)["NoNewPrivs"] == "1"

    CONFIG.write_text("[service web]\nunit = absent\n")
    system.systemctl("reload", "profd")
    procfs.wait_until(lambda: "web: no unit absent" in system.journal("-p", "warning"), "a warning")
    assert "listening on /run/profd/profd.sock" not in system.journal("-p", "warning")
    CONFIG.write_text("[service other]\nunit = absent\nrate = fast\n")
    assert system.systemctl("reload", "profd", check=False).returncode != 0
    procfs.wait_until(lambda: f"{CONFIG}:3: rate" in system.log, "the refusal")
    assert system.service("web") and system.show("profd", "MainPID") == pid

    CONFIG.write_text("")
    system.sandbox.profctl("shutdown")
    procfs.wait_until(lambda: system.show("profd", "ActiveState") == "inactive", "its end")
    assert system.state()["services"] == []


def test_hardening_leaves_both_engines_and_all_names(system):
    """Another user's processes, in mount namespaces whose files profd cannot see by their paths."""
    def check(name, command, lines, *functions, settings=""):
        system.start_unit(name, command, f"User=nobody\nPrivateTmp=yes\n{settings}")
        system.configure({name: f"{lines}\nrate = 99"}, window="5s")
        system.systemctl("reload-or-restart", "profd")
        system.wait_for_stacks(name, *functions)
        engine = system.service(name)["recordings"][0]["engine"]
        system.systemctl("stop", name)
        return engine

    program = system.sandbox.program
    check("jit", f'{program("generated")} map made_up', "unit = jit", "main;made_up")
    plain = shutil.copy(program("shares"), "/run/plain")
    assert "signal" in check("plain", plain, f"executable = {plain}\nengine = signal",
                             "main;", "sixty")
    check("hidden", f'(cp {program("shares")} /tmp/app && exec /tmp/app)', "unit = hidden",
          "main;", "sixty")
    assert "bpf" in check("filtered", plain, f"executable = {plain}", "main;", "sixty",
                          settings="SystemCallFilter=@system-service\nMemoryDenyWriteExecute=yes")
    check("calls", program("system_time"), "unit = calls\nkernel = yes", "vfs_read_[k]")
    assert system.windows("plain")


def test_the_template_follows_a_unit_through_restarts_of_either(system):
    def pids_seen():
        result = system.sandbox.profctl("report", "--service", "busy", "--view", "threads",
                                        "--json", check=False)
        return {int(tid) for tid in pids if result.returncode == 0 and f": {tid}," in result.stdout}

    def await_program():
        procs = Path("/sys/fs/cgroup/system.slice/busy.service/cgroup.procs")
        pids.update(procfs.wait_until(lambda: [
            int(pid) for pid in procs.read_text().split()
            if procfs.read(pid, "comm") == "shares\n"], "the unit's program"))
        procfs.wait_until(lambda: pids_seen() == pids, "its samples")

    pids = set()
    system.configure({}, window="2s")
    system.systemctl("start", "profd@busy")
    procfs.wait_until(lambda: "no unit busy" in system.service("busy").get("trouble", ""), "a wait")
    system.start_unit("busy", system.sandbox.program("shares"))
    await_program()
    system.systemctl("restart", "busy")
    await_program()
    system.systemctl("restart", "profd")
    system.wait_for_windows("busy", 2)
    assert len(pids) == 2 and pids_seen() == pids
    assert "Gap: nothing of busy" in system.sandbox.profctl("report", "--since", "+0").stdout
    system.systemctl("stop", "profd@busy")
    procfs.wait_until(lambda: not system.service("busy"), "it to be let go")
    assert system.windows("busy")


def test_the_watchdog_notices_a_collector_that_hangs(system):
    system.configure({})
    drop_in = UNITS / "profd.service.d/watchdog.conf"
    drop_in.write_text("[Service]\nWatchdogSec=6s\nLimitCORE=0\n")
    system.systemctl("daemon-reload")
    try:
        system.systemctl("start", "profd")
        pid = int(system.show("profd", "MainPID"))
        time.sleep(15)
        assert system.show("profd", "NRestarts") == "0"
        (collector,) = [tid for tid, status in procfs.thread_fields(pid).items()
                        if status["Name"] == "profd-collector"]
        # A frozen cgroup of its own stops that thread alone.
        trap = Path("/sys/fs/cgroup/system.slice/profd.service/trap")
        trap.mkdir()
        (trap / "cgroup.type").write_text("threaded")
        (trap / "cgroup.threads").write_text(str(collector))
        (trap / "cgroup.freeze").write_text("1")
        with Client("/run/profd/profd.sock") as client:
            assert client.request("history")["ok"]  # the event loop still answers
        procfs.wait_until(lambda: system.show("profd", "Result") == "watchdog"
                          or system.show("profd", "NRestarts") != "0", "the watchdog")
        procfs.wait_until(lambda: system.show("profd", "MainPID") not in ("0", str(pid)),
                          "a new daemon")
    finally:
        drop_in.unlink()
        system.systemctl("daemon-reload")


def test_a_process_in_two_services_counts_once(bpf):
    history = History(bpf)
    program = private_copy(bpf, "shares")
    workload = bpf.converse(program)
    history.configure({"machine": "all = yes", "app": f"executable = {program}"}, window="2s")
    history.start()
    history.wait_for_pids("app", workload.pid)
    history.wait_for_windows("machine", 5)
    history.stop()
    since = "--since", f'@{span(history.windows("app")[1])[0] // 10**9}'
    alone = history.folded("--service", "app", *since).through("run_rounds")
    assert 0.8 * alone < history.folded(*since).through("run_rounds") < 1.2 * alone


@pytest.mark.parametrize("step_s", [400 * 86400, -400 * 86400])
def test_a_step_of_the_clock_costs_nothing(bpf, step_s):
    def step(seconds):
        time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)

    history = History(bpf)
    program = private_copy(bpf, "shares")
    workload = bpf.converse(program)
    history.configure({"app": f"executable = {program}"}, window="1s", limits="max-age = 1h")
    history.start()
    history.wait_for_pids("app", workload.pid)
    history.wait_for_windows("app", 2)
    before = history.files("app")
    step(step_s)
    try:
        history.wait_for_windows("app", 3)
        recent = json.loads(bpf.profctl("report", "--since", "1m", "--json").stdout)["recording"]
        assert 0 < recent["duration_ns"] < 60e9
    finally:
        step(-step_s)
    history.wait_for_windows("app", 3)
    history.stop()
    assert history.files("app")[:len(before)] == before
    spans = [span(window) for window in history.windows("app")]
    assert all(end - start < 60e9 for start, end in spans)
    jumps = [round((later[0] - earlier[1]) / 86400e9) for earlier, later in zip(spans, spans[1:])
             if later[0] != earlier[1]]
    assert jumps == [step_s // 86400, -step_s // 86400]


def test_a_full_disk_costs_only_its_windows(bpf):
    disk = bpf.directory / "disk"
    disk.mkdir()
    bpf.run("mount", "-t", "tmpfs", "-o", "size=1M,mode=700", "disk", disk)
    try:
        history = History(bpf, disk)
        program = private_copy(bpf, "shares")
        workload = bpf.converse(program)
        history.configure({"app": f"executable = {program}"}, window="1s")
        history.start()
        history.wait_for_windows("app", 2)
        bpf.run("cp", "/dev/zero", disk / "filler", check=False)
        procfs.wait_until(lambda: history.service("app")["windows_lost"] >= 2, "lost windows")
        assert "No space left" in history.service("app")["trouble"]
        (disk / "filler").unlink()
        history.wait_for_windows("app", 2)
        history.stop()
        assert history.log.count("No space left") == 1 and "saved again" in history.log
        assert len(history.windows("app")) >= 4
        workload.finish()
    finally:
        bpf.run("umount", "--lazy", disk)


def test_hardening_leaves_pushing_and_http(system):
    """The whole machine, as the DaemonSet has it, to a server that is down at first."""
    fleet = Fleet(system.sandbox, window="5s").add_http(listen=None)
    files = certificate(system.sandbox, "own")
    system.start_unit("busy", system.sandbox.program("shares"))
    with Pyroscope(files) as server:
        server.down()
        server.authorization = basic("user:password")
        del fleet.sections["history"]["directory"]
        fleet.sections["service node"] = {"all": "yes"}
        fleet.add_push(server.url, spool=None, ca_file=files[0],
                       credentials_file=fleet.secret("login", "user:password"))
        shutil.copy(fleet.write(), CONFIG)
        system.systemctl("start", "profd")
        procfs.wait_until(lambda: list(STATE.glob(".spool/*.push")), "a parcel", 120)
        server.up()
        procfs.wait_until(lambda: any(stacks_of("cpu", each.profile).through("main", "sixty")
                                      for each in server.pushes), "its stacks", 120)
        fleet.log_file.write_text(system.log)
        assert fleet.address == ("127.0.0.1", 6061)
        assert stacks_of("cpu", fleet.profile("profile?seconds=3")).through("main", "sixty")
        assert fleet.metrics()["profd_push_sent_total"] > 0
