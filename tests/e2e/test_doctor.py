"""`profd doctor`."""

import re

from harness import procfs


def findings(result):
    return dict(re.findall(r"^(\w+) +(\w+) ", result.stdout, re.M))


def test_a_healthy_process_is_examined_without_being_touched(sandbox):
    target = sandbox.spawn("sleep", "1000")
    procfs.wait_until(lambda: "nanosleep" in procfs.read(target.pid, "wchan"), "its sleep")
    before = procfs.read(target.pid, "maps"), procfs.read(target.pid, "schedstat")
    result = sandbox.profd("doctor", target.pid)
    assert list(findings(result)) == ["ptrace", "Yama", "seccomp", "perf", "BPF", "tick", "timers",
                                      "process", "symbols"]
    assert findings(result)["process"] == "ok"
    assert re.search(r"\(sleep\b.*stripped", result.stdout)
    assert (procfs.read(target.pid, "maps"), procfs.read(target.pid, "schedstat")) == before


def test_a_program_with_symbols_is_not_blamed(sandbox):
    result = sandbox.profd("doctor", sandbox.workload("shares-static").pid)
    assert findings(result)["symbols"] == "ok"


def test_each_shortcoming_has_a_remedy(restricted):
    result = restricted.profd("doctor")
    assert {findings(result)[name] for name in ("ptrace", "perf", "BPF")} == {"limited"}
    assert result.stdout.count("remedy:") == result.stdout.count(" limited ")


def test_a_missing_process_is_a_failure(sandbox):
    result = sandbox.profd("doctor", 2 ** 22 + 1, check=False)
    assert result.returncode == 1 and findings(result)["process"] == "FAILED"
