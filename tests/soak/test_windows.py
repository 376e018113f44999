"""SIGKILLs of the daemon while it writes windows, and its memory over thousands of them."""

import random
import signal
from collections import Counter

import pytest

from harness import procfs
from harness.history import History, private_copy, unpack

STEPS = 9  # of two windows, and of removing an old one


def test_kills(sandbox, scaled, record_property):
    history = History(sandbox)
    program = private_copy(sandbox, "shares")
    workload = sandbox.converse(program)
    history.configure({"app": f"executable = {program}\nrate = 250"}, window="100ms",
                      limits="max-size = 64K")
    closed, last_steps = set(), Counter()
    places = [1 + kill % STEPS for kill in range(max(scaled(200), STEPS))]
    random.Random(1).shuffle(places)
    for place in places:
        result = sandbox.profd("serve", "--config", history.config, check=False, env={
            "LD_PRELOAD": str(sandbox.program("libdie_in_write.so")),
            "DIE_AT_STEP": str(place)})
        assert result.returncode == -signal.SIGKILL, result.stderr
        steps = [line.split()[1:] for line in result.stderr.splitlines() if line[:5] == "step "]
        for index, (call, *name) in enumerate(steps):
            if call == "rename":
                # For a loss of power: the bytes are on the disk before the name, and then that.
                assert ["write"] in steps[:index] and ["fsync", "file"] in steps[index - 2:index]
                assert steps[index + 1:index + 2] in ([], [["fsync", "folder"]])
                closed.update(name)
            elif call == "unlink":
                closed.difference_update(name)
        last_steps[steps[-1][0]] += 1
        files = history.files("app")
        assert {file.name for file in files} == closed
        if files:
            whole = history.snapshot("--since", "+0")
            assert sum(whole["nodes"]["self_ns"]) == sum(
                sum(unpack(file)["nodes"]["self_ns"]) for file in files)
        assert {path.name for path in history.directory.iterdir()} <= {"app", ".window"}
    workload.finish()
    assert closed and {"write", "fsync", "rename"} <= set(last_steps)
    record_property("kills", sum(last_steps.values()))
    record_property("at", dict(last_steps))


@pytest.mark.parametrize("engine", ["signal", "bpf"])
def test_memory(request, engine, scaled, record_property):
    """Under new stacks, threads and processes without end."""
    sandbox = request.getfixturevalue("bpf" if engine == "bpf" else "sandbox")
    history = History(sandbox)
    arguments = {"unique_stacks": ("unique_stacks",), "threads": ("churn", "threads", 20),
                 "execs": ("churn", "execs", 20)}
    programs = {name: private_copy(sandbox, words[0], name) for name, words in arguments.items()}
    workloads = [sandbox.converse(programs[name], *words[1:]) for name, words in arguments.items()]
    history.configure({name: f"executable = {program}\nrate = 250\nengine = {engine}"
                       for name, program in programs.items()},
                      window="100ms", limits="max-size = 1M")
    history.start()
    resident, descriptors = [], []
    for _ in range(4):
        goal = history.service("execs").get("windows_saved", 0) + scaled(500)
        while history.service("execs").get("windows_saved", 0) < goal:
            for workload in workloads[1:]:
                workload.step("done")
        history.wait_for_windows("execs", 2)
        resident.append(procfs.size_bytes(history.daemon.pid, "RssAnon"))
        descriptors.append(int(procfs.fields(history.daemon.pid)["FDSize"]))
    history.stop()
    record_property("windows", 3 * 4 * scaled(500))
    record_property("MiB", [round(size / 2**20, 1) for size in resident])
    assert resident[-1] < resident[1] + 2**21 and descriptors[-1] <= 2 * descriptors[1]
