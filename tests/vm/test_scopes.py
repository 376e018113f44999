"""Cgroups, systemd units and the whole machine."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from harness import procfs
from harness.accounts import assert_adds_up, lost_ns, process_rows
from harness.folded import TRUNCATED
from harness.machine import MACHINE
from harness.refusal import assert_refused
from harness.tolerance import nearly_all
from harness.users import ALICE, BOB, as_user

CGROUPS = Path("/sys/fs/cgroup")
RATE = ("--rate", 500)


@pytest.fixture
def cgroup(bpf):
    """/test/inner, in which nothing runs yet."""
    (CGROUPS / "test/inner").mkdir(parents=True, exist_ok=True)
    return CGROUPS / "test"


def inside(cgroup):
    return "sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh"


def only_target(sandbox):
    (target,) = json.loads(sandbox.profctl("status", "--json").stdout)["targets"]
    return target


def finish(sandbox):
    """Stops. Returns the checked stacks, and the processes."""
    sandbox.profctl("stop")
    return assert_adds_up(sandbox, only_target(sandbox)["pid"]), process_rows(sandbox.snapshot())


def test_the_machine_by_process(bpf):
    steady, churn = bpf.workload("shares"), bpf.workload("churn", "execs", 100)
    bpf.profd("attach", "--all", "--kernel", *RATE)
    start_s = procfs.cpu_seconds(steady.pid)
    churn.step("done")
    steady_s = procfs.cpu_seconds(steady.pid) - start_s
    stacks, rows = finish(bpf)

    assert only_target(bpf)["name"] == rows[0]["name"] == "the whole machine"
    assert "the whole machine" in bpf.profctl("report").stdout
    by_pid = {row["pid"]: row for row in rows}
    assert (by_pid[1]["name"], by_pid[2]["name"]) == ("systemd", "kthreadd")
    assert by_pid[steady.pid]["kernel_ns"] >= steady_s * 1e9
    children = [row for row in rows if row["parent_pid"] == churn.pid]
    assert len(children) == 100 and all(child["kernel_ns"] >= 1e6 for child in children)
    assert stacks.through("main", "brief") > 20 and stacks.through("main", "run_rounds") > 20
    assert stacks.sampled - stacks.through(TRUNCATED) >= nearly_all(0.95) * stacks.total, stacks


def test_a_cgroup_holds_its_own_processes_and_no_others(bpf, cgroup):
    outsider = bpf.workload("shares")
    member = bpf.converse(*inside(cgroup / "inner"), bpf.program("churn"), "execs", 100)
    bpf.profd("attach", "--cgroup", "/test", *RATE)
    member.step("done")
    stacks, rows = finish(bpf)
    assert len(rows) == 102 and outsider.pid not in {row["pid"] for row in rows}
    assert sum(row["kernel_ns"] for row in rows) == pytest.approx(member.measured["all_ns"], 0.02)
    assert stacks.through("main", "brief") > 20 and stacks.through("run_rounds") == 0
    assert stacks.sampled - stacks.through(TRUNCATED) >= nearly_all(0.95) * stacks.total, stacks


def test_a_process_counts_only_while_it_is_in_the_cgroup(bpf, cgroup):
    workload = bpf.workload("shares")
    bpf.profd("attach", "--cgroup", cgroup, *RATE)
    inside_s = 0
    for _ in range(2):
        workload.run_for(0.5)
        (cgroup / "cgroup.procs").write_text(str(workload.pid))
        inside_s -= procfs.cpu_seconds(workload.pid)
        workload.run_for(1)
        (CGROUPS / "cgroup.procs").write_text(str(workload.pid))
        inside_s += procfs.cpu_seconds(workload.pid)
    workload.run_for(0.5)
    stacks, rows = finish(bpf)
    assert sum(row["kernel_ns"] for row in rows) / 1e9 == pytest.approx(inside_s, rel=0.1)
    assert stacks.through("main", "run_rounds") > 0.9 * stacks.total, stacks


def test_a_visitor_that_is_gone_before_profd_looks(bpf, cgroup):
    daemon = bpf.serve()
    bpf.profd("attach", "--cgroup", "test", *RATE)
    daemon.send_signal(signal.SIGSTOP)
    for _ in range(40):
        bpf.run(*inside(cgroup), bpf.program("churn"), "once")
    daemon.send_signal(signal.SIGCONT)
    stacks, rows = finish(bpf)
    assert [row["name"] for row in rows[1:]] == ["churn"] * 40
    assert stacks.through("main", "brief") > 5, stacks


def test_a_container_with_its_own_root_and_pids(bpf, cgroup):
    for folder in ("lower", "upper", "work", "root"):
        (bpf.directory / folder).mkdir()
    shutil.copy(bpf.program("churn"), bpf.directory / "lower/app")
    unshare = "unshare", "--mount", "--pid", "--fork"
    container = bpf.converse(*inside(cgroup), *unshare, "sh", "-ec", """
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay root
        mkdir root/usr; mount --bind /usr root/usr; ln -s usr/lib usr/lib64 root
        exec chroot root /app execs 100""")
    (init,) = procfs.children(container.pid)
    bpf.profd("attach", "--cgroup", cgroup, *RATE)
    container.step("done")
    stacks, rows = finish(bpf)
    assert init != 1 and sum(row["parent_pid"] == init for row in rows) == 100
    assert stacks.through("main", "brief") > 20
    assert stacks.through(TRUNCATED) <= 0.03 * stacks.total, stacks


def test_a_unit_is_followed_across_a_restart(bpf):
    Path("/run/systemd/system/busy.service").write_text(f"""[Unit]
        DefaultDependencies=no
        [Service]
        ExecStart=/bin/sh -c 'sleep 1000 | {bpf.program("shares")}'
        StandardOutput=null""")
    folder = CGROUPS / "system.slice/busy.service"

    def let_it_work():
        (pid,) = procfs.wait_until(lambda: [
            int(pid) for pid in (folder / "cgroup.procs").read_text().split()
            if procfs.read(pid, "comm") == "shares\n"], "the service's program")
        procfs.wait_for_cpu(pid, 2)
        return pid

    bpf.run("systemctl", "start", "busy")
    try:
        bpf.profd("attach", "--unit", "busy", *RATE)
        first = let_it_work()
        bpf.run("systemctl", "stop", "busy")
        procfs.wait_until(lambda: not folder.exists(), "its cgroup to go")
        bpf.run("systemctl", "start", "busy")
        second = let_it_work()
        stacks, rows = finish(bpf)
        result = bpf.profd("attach", "--unit", "busy.service", "-d", "300ms", "-o", "unit.msgpack")
    finally:
        bpf.run("systemctl", "stop", "busy")
    assert {row["pid"] for row in rows
            if row["name"] == "shares" and row["kernel_ns"] > 1.5e9} == {first, second}, rows
    assert stacks.through("main", "run_rounds") > 3 * RATE[1], stacks
    assert "busy.service" in result.stderr
    assert bpf.saved_stacks("unit.msgpack").through("main", "run_rounds") > 0


def test_a_scope_is_a_target_like_any_other(bpf, cgroup):
    workload = bpf.workload("shares")
    bpf.profd("attach", "--cgroup", "/test", "--paused")
    number = only_target(bpf)["pid"]
    assert_refused(bpf.profd("attach", "--cgroup", "/test", check=False), "already")
    bpf.attach(workload)
    bpf.profctl("start", "--pid", number)
    assert [bpf.status(pid)["state"] for pid in (number, workload.pid)] == ["sampling"] * 2
    bpf.profctl("detach", "--pid", number)
    assert [bpf.status(pid)["state"] for pid in (number, workload.pid)] == ["detached", "sampling"]


@pytest.mark.parametrize("arguments, phrase", [
    (["--cgroup", "/none"], "there is no cgroup /none"),
    (["--cgroup", "/cgroup.procs"], "there is no cgroup"),
    (["--cgroup", "/../../../etc"], "'..'"),
    (["--unit", "none"], "no unit none.service is running"),
])
def test_what_does_not_exist_is_named(bpf, arguments, phrase):
    assert_refused(bpf.profd("attach", *arguments, check=False), phrase)


def test_a_user_gets_scopes_and_kernel_frames_as_the_kernel_allows(shared, setting):
    box = shared.sandbox
    for name in ("shares", "system_time"):
        shutil.copy(box.program(name), box.directory)
    hers = box.converse(*as_user(ALICE), "./system_time")
    box.converse(*as_user(BOB), "./shares")

    setting("perf_event_paranoid", 1)
    for scope in (["--all"], ["--cgroup", "/"], ["--unit", "tests"]):
        assert_refused(shared.run(ALICE, "profd", "attach", *scope), "paranoid to 0")
    assert shared.run(ALICE, "profd", "attach", hers.pid, "--kernel").returncode == 0
    hers.run_for(0.5)
    assert box.folded().through("in_kernel", MACHINE.SYSTEM_CALL_FRAME) > 0
    box.profctl("detach")
    box.profctl("reset")

    setting("perf_event_paranoid", 0)
    assert shared.run(ALICE, "profd", "attach", "--all").returncode == 0
    hers.run_for(0.5)
    stacks, _ = finish(box)
    assert stacks.through("in_kernel") > 0 and stacks.through("run_rounds") == 0
    assert lost_ns(only_target(box)["recording"], "unsampled", "no permission") > 0.1e9


def test_hidden_kernel_addresses_are_named(bpf, setting):
    setting("kptr_restrict", 2)
    assert_refused(bpf.profd("attach", bpf.workload("shares").pid, "--kernel", check=False),
                   "kptr_restrict")


def test_a_throttled_clock_keeps_the_total(bpf, setting):
    setting("perf_event_max_sample_rate", 250)
    workload = bpf.workload("shares")
    stacks = bpf.profile(workload, 1, "--rate", 2000)
    assert stacks.sampled > 0.97 * stacks.total
    assert bpf.ledger(workload.pid)["sample_count"] < 0.5 * stacks.total
