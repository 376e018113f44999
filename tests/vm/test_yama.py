"""What ordinary users and root can do under Yama and perf_event_paranoid, and what they are told.

A ptrace_scope of 3 lasts until the next boot, so this file, and that test, come last.
"""

import re
import shutil

import pytest

from harness import procfs
from harness.refusal import assert_refused
from harness.users import ALICE, as_user

TWO_CAPABILITIES = "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"
ROOT = ()
HER = as_user(ALICE)


class Stage:
    def __init__(self, machine):
        self.box = machine.sandbox
        shutil.copy(self.box.program("shares"), self.box.directory)

    def profd(self, who, *arguments):
        return self.box.run(*who, "./profd", *arguments, check=False)

    def her_process(self):
        """It has not asked to be traced: a fork undoes the launcher's request."""
        shell = self.box.converse(*HER, "sh", "-c", "./shares; :")
        return procfs.children(shell.pid)[0]

    def attach(self, who, pid, *options):
        return self.profd(who, "attach", pid, "-d", "3s", "-o", "out.msgpack", *options)

    def run(self, who, *options):
        return self.profd(who, "run", "-o", "out.msgpack", *options, "--",
                          "sh", "-c", "sleep 5 | ./shares >/dev/null")

    def assert_profiled(self, result, engine):
        assert result.returncode == 0 and re.search(f"^Engine +{engine}", result.stderr, re.M), \
            result.stderr
        assert self.box.saved_stacks("out.msgpack").through("main", "run_rounds") > 20
        (self.box.directory / "out.msgpack").unlink()

    def assert_both_refused(self, who, pid, *phrases):
        assert_refused(self.attach(who, pid), *phrases)
        result = self.profd(who, "run", "--", "echo", "its output")
        assert (result.returncode, result.stdout) == (0, "its output\n")
        assert all(phrase in result.stderr for phrase in ("without being profiled", *phrases))

    def finding(self, who, topic, *arguments):
        """What the doctor says of that, on one line."""
        report = self.profd(who, "doctor", *arguments).stdout
        return " ".join(re.search(rf"^{topic} +(.*(\n .*)*)", report, re.M)[1].split())


@pytest.fixture
def stage(machine):
    return Stage(machine)


def test_paranoid_3_leaves_an_ordinary_user_signals_and_root_both_engines(stage, setting):
    setting("perf_event_paranoid", 3)
    pid = stage.her_process()
    stage.assert_profiled(stage.attach(HER, pid), "signal")
    assert_refused(stage.attach(HER, pid, "--engine", "bpf"), "lacks CAP_BPF", "sudo")
    assert re.match("limited .*paranoid is 3.*remedy: .*sudo", stage.finding(HER, "perf"))
    stage.assert_profiled(stage.attach(ROOT, pid, "--engine", "bpf"), "bpf")
    assert stage.finding(ROOT, "perf").startswith("ok")


def test_the_two_capabilities_take_paranoid_2_on_debian(stage, setting):
    capable = *HER, *TWO_CAPABILITIES
    pid = stage.her_process()
    setting("perf_event_paranoid", 3)
    assert_refused(stage.attach(capable, pid, "--engine", "bpf"), "perf_event_paranoid to 2")
    assert re.match("limited .*remedy: .*paranoid=2", stage.finding(capable, "perf"))
    stage.assert_profiled(stage.attach(capable, pid), "signal")
    setting("perf_event_paranoid", 2)
    stage.assert_profiled(stage.attach(capable, pid, "--engine", "bpf"), "bpf")
    assert [stage.finding(capable, topic)[:2] for topic in ("perf", "BPF")] == ["ok", "ok"]


def test_scope_1_lets_her_profile_what_she_starts(stage, setting):
    setting("yama/ptrace_scope", 1)
    pid = stage.her_process()
    assert_refused(stage.attach(HER, pid), "ptrace_scope is 1", "profd run", "sudo")
    assert re.match("limited .*`profd run` works.*remedy", stage.finding(HER, "Yama"))
    assert re.match("FAILED .*ptrace_scope is 1", stage.finding(HER, "process", pid))
    stage.assert_profiled(stage.run(HER), "signal")
    stage.assert_profiled(stage.attach(ROOT, pid, "--engine", "signal"), "signal")


def test_scope_2_leaves_it_to_root(stage, setting):
    setting("yama/ptrace_scope", 2)
    pid = stage.her_process()
    stage.assert_both_refused(HER, pid, "ptrace_scope is 2", "sudo")
    assert re.match("FAILED .*CAP_SYS_PTRACE.*remedy: .*sudo", stage.finding(HER, "Yama"))
    assert stage.finding(ROOT, "Yama").startswith("ok")
    stage.assert_profiled(stage.attach(ROOT, pid, "--engine", "signal"), "signal")


def test_scope_3_refuses_everyone(stage):
    with open("/proc/sys/kernel/yama/ptrace_scope", "w") as scope:
        scope.write("3")
    pid = stage.her_process()
    for who in HER, ROOT:
        stage.assert_both_refused(who, pid, "ptrace_scope is 3", "reboot")
        assert re.match("FAILED .*remedy: .*reboot", stage.finding(who, "Yama"))
