"""The target forks, execs, changes its identity, or ends."""

import os
import shutil
import signal

import pytest

from harness import procfs, traces
from harness.accounts import assert_adds_up
from harness.sandbox import BUILD, PYTHON, ROOT
from harness.tolerance import assert_sixty_thirty_ten, fewer

OTHER_UID = 1


def change(sandbox, mode, *options):
    """Samples `lifecycle` before its change. Returns the workload after it."""
    workload = sandbox.workload("lifecycle", mode)
    sandbox.attach(workload, *options)
    workload.step("changed")
    return workload


def wait_for_function(sandbox, name):
    procfs.wait_until(lambda: sandbox.folded().through(name) >= 20, f"samples in {name}")


@pytest.mark.parametrize("mode", ["fork", "vfork"])
def test_a_child_is_not_counted_as_its_parent(box, mode):
    workload = change(box, mode)
    wait_for_function(box, "after_change")
    box.profctl("stop")
    workload.finish()
    assert assert_adds_up(box, workload.pid).through("in_child") == 0
    # Five children of 30 ms each; the kernel reports their sum in ticks.
    assert 110e6 <= box.ledger(workload.pid)["children_ns"] <= 190e6 * procfs.SLOWDOWN


@pytest.mark.parametrize("mode", ["exec", "exec-in-thread", "main-exits"])
def test_sampling_goes_on_after(box, mode):
    workload = change(box, mode)
    wait_for_function(box, "after_change")
    box.profctl("stop")
    workload.finish()
    assert assert_adds_up(box, workload.pid).through("main", "before_change") > 0


def test_a_thread_that_is_seized_in_its_exec_is_let_go(restricted):
    """The exec changes its id. Rivals for its CPU keep it there for long enough to be met."""
    restricted.serve()
    one_cpu = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
    restricted.converse(*one_cpu, restricted.program("shares"), 3)
    for _ in range(fewer(10)):
        workload = restricted.converse(*one_cpu, restricted.program("lifecycle"), "exec-in-thread")
        with restricted.connect() as client:
            client.request("attach", pid=workload.pid)
            client.wait_for_samples(workload.pid, 1)
            workload.step("changed")
            client.wait_for_samples(workload.pid,
                                    client.status(workload.pid)["recording"]["sample_count"] + 2)
            client.request("detach", pid=workload.pid)
        assert not traces.traced_threads(workload.pid)
        workload.finish()


def test_attach_after_the_main_thread_has_exited(box):
    workload = box.workload("lifecycle", "main-exits")
    workload.step("changed")
    procfs.wait_until(lambda: procfs.fields(workload.pid)["State"][0] == "Z", "main to exit")
    stacks = box.profile(workload, 0.3)
    assert stacks.through("after_change") > 0.5 * stacks.total


def test_sampling_goes_on_after_privileges_are_dropped(privileged):
    workload = change(privileged, "drop-privileges")
    wait_for_function(privileged, "after_change")
    privileged.profctl("detach")
    assert traces.timer_count(workload.pid) == 0
    workload.finish()


def test_a_target_that_daemonizes_is_followed(tree_box):
    workload = change(tree_box, "daemonize", "--children")
    assert workload.measured["pid"] != workload.pid
    assert workload.process.wait(procfs.PATIENCE_S) == 0
    wait_for_function(tree_box, "after_change")
    tree_box.profctl("detach")
    assert traces.timer_count(workload.measured["pid"]) == 0
    workload.finish()


def test_a_set_uid_child_gets_its_privileges(privileged, restricted):
    if os.statvfs(restricted.directory).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary directory is mounted nosuid")
    program = shutil.copy("/usr/bin/id", restricted.directory)
    os.chown(program, OTHER_UID, -1)
    os.chmod(program, 0o4755)
    # Not profd_command: its filter would keep any child from gaining privileges.
    count = fewer(100)
    script = f"for i in $(seq {count}); do ./id -u; for n in $(seq 5000); do [ $n ]; done; done"
    result = restricted.run(restricted.program("profd"), "run", "-o", "profile.msgpack", "--",
                            "sh", "-c", script)
    assert result.stdout.split() == [str(OTHER_UID)] * count
    assert restricted.saved_stacks("profile.msgpack").sampled > 0


@pytest.mark.parametrize("ending", ["exits", "is killed"])
def test_the_profile_is_complete_and_named_after_the_target(box, ending):
    program = shutil.copy(box.program("shares"), box.directory / "gone")
    workload = box.converse(program, 1, 1000)
    box.profd("attach", workload.pid)
    start_s = procfs.cpu_seconds(workload.pid)
    workload.step("done")
    kernel_s = procfs.cpu_seconds(workload.pid) - start_s
    os.unlink(program)
    if ending == "exits":
        workload.finish()
    else:
        workload.process.kill()
        assert workload.process.wait() == -signal.SIGKILL

    procfs.wait_until(lambda: box.status(workload.pid)["state"] == "exited", "profd to notice")
    stacks = assert_adds_up(box, workload.pid, kernel_s)
    assert stacks.sampled >= 0.9 * stacks.total
    assert_sixty_thirty_ten(stacks, box.ledger(workload.pid)["sample_count"])


def test_a_process_that_reuses_the_pid_is_left_alone(privileged):
    namespace = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
    if privileged.run(*namespace, "true", check=False).returncode != 0:
        pytest.skip("needs the right to create PID namespaces")
    privileged.run(*namespace, PYTHON, ROOT / "tests/e2e/reuse_a_pid.py",
                   env={"PYTHONPATH": str(ROOT / "tests"), "PROFD_BUILD": str(BUILD)})
