"""`profctl stacks`: where every thread is now."""

import json
import os
import signal

import pytest

from harness import procfs


def groups(box):
    found = json.loads(box.profctl("stacks", "--json").stdout)["stacks"]
    for group in found:
        group["names"] = [frame["name"] for frame in group["frames"]]
    return found


def await_groups(box, sizes):
    """Threads take a moment to reach their places."""
    return procfs.wait_until(
        lambda: (found := groups(box)) and [len(group["threads"]) for group in found] == sizes
        and found, f"groups of {sizes} threads")


def test_equal_stacks_are_shown_together(box):
    workload = box.workload("waiting", "pool", 50)
    box.profd("attach", workload.pid, "--paused")
    main, idle = await_groups(box, [1, 50])
    assert main["threads"] == [{"name": "waiting", "tid": workload.pid, "pid": workload.pid,
                                "main": True}]
    assert "await_step" in main["names"] and main["names"][-1] == "_start"
    assert idle["state"] == "sleeping"
    assert [thread["tid"] for thread in idle["threads"]] == \
        [tid for tid in procfs.tids(workload.pid) if tid != workload.pid]
    frame = idle["frames"][idle["names"].index("stay_idle")]
    assert frame["file"].endswith("waiting.c") and frame["line"] and frame["module"] == "waiting"

    text = box.profctl("stacks").stdout
    assert "51 threads" in text and "\n50 sleeping: waiting (" in text
    assert text.count("stay_idle") == 1
    assert box.status(workload.pid)["recording"] is None


@pytest.mark.parametrize("options", [("--paused",), (), ("--mode", "wall")])
def test_running_threads_have_stacks_too(box, options):
    workload = box.workload("waiting", "rivals")
    procfs.wait_for_cpu(workload.pid, 0.1)
    box.profd("attach", workload.pid, *options)
    *running, main = groups(box)
    assert main["state"] == "sleeping"
    assert sum(len(group["threads"]) for group in running) == 3
    for group in running:
        assert group["state"] == "running"
        assert "rival" in group["names"] and "start_thread" in group["names"]
    workload.finish()


@pytest.mark.parametrize("name", ["waiters", "registers"])
def test_it_does_no_harm(restricted, name):
    workload = restricted.workload(name)
    restricted.profd("attach", workload.pid, "--paused")
    for _ in range(25):
        restricted.profctl("stacks")
    workload.step("alive")
    workload.finish()


def test_it_cuts_no_transfer_short(box):
    workload = box.workload("transfers")
    box.profd("attach", workload.pid, "--paused")
    for _ in range(8):
        for group in groups(box):
            name = group["threads"][0]["name"]
            assert not name.startswith("in_") or "repeat_job" in group["names"], group
    workload.finish()


def test_a_running_thread_is_not_stopped_where_perf_events_are_permitted(bpf):
    workload = bpf.workload("waiting", "rivals")
    procfs.wait_for_cpu(workload.pid, 0.1)
    bpf.profd("attach", workload.pid, "--paused")

    def waits():
        return [status["voluntary_ctxt_switches"] for tid, status in
                procfs.thread_fields(workload.pid).items() if tid != workload.pid]

    before = waits()
    assert all("rival" in group["names"] for group in groups(bpf)[:-1])
    assert waits() == before


def test_recursion_children_and_a_stopped_process(privileged):
    shell = privileged.converse("sh", "-c", f"{privileged.program('waiting')} shapes; true")
    privileged.profd("attach", shell.pid, "--paused", "--children")
    procfs.wait_until(lambda: "recurse (3000 times)" in privileged.profctl("stacks").stdout,
                      "the deep stack")
    os.kill(shell.pid, signal.SIGSTOP)
    procfs.wait_until(lambda: procfs.fields(shell.pid)["State"][0] == "T", "the stop")
    first, *others = groups(privileged)
    assert (first["state"], first["threads"][0]["name"]) == ("stopped", "sh")
    assert [thread["pid"] for group in others for thread in group["threads"]] == \
        list(procfs.children(shell.pid)) * 7
    assert procfs.fields(shell.pid)["State"][0] == "T"


def test_a_target_that_is_gone_or_detached(sandbox):
    workload = sandbox.workload("waiting", "pool")
    sandbox.profd("attach", workload.pid)
    sandbox.profctl("detach")
    result = sandbox.profctl("stacks", check=False)
    assert result.returncode == 1 and "is detached" in result.stderr
    workload.finish()
    result = sandbox.profctl("stacks", check=False)
    assert result.returncode == 1 and "has exited" in result.stderr
