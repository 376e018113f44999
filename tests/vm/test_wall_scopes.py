"""Wall mode and `profctl stacks` on a cgroup."""

import json
from pathlib import Path

from harness import procfs
from harness.waits import Waits

CGROUP = Path("/sys/fs/cgroup/waiters")


def test_processes_wait_in_a_cgroup_from_joining_until_leaving(bpf):
    CGROUP.mkdir(exist_ok=True)
    first, second, stranger = (bpf.workload("waiting", "pool", 2) for _ in range(3))

    def by_pid():
        waits = Waits(bpf.snapshot())
        waits.assert_adds_up()
        pids = waits.snapshot["processes"]["pid"]
        assert waits.snapshot["processes"]["role"] == ["scope"] + ["member"] * (len(pids) - 1)
        return {pids[thread.process]: thread for thread in waits.threads
                if thread.ns("blocked", through="stay_idle")}

    (CGROUP / "cgroup.procs").write_text(str(first.pid))
    bpf.profd("attach", "--cgroup", "/waiters", "--mode", "wall")
    procfs.wait_until(lambda: first.pid in by_pid(), "the first one's waits")
    joined_ns = bpf.snapshot()["recording"]["duration_ns"]
    (CGROUP / "cgroup.procs").write_text(str(second.pid))
    procfs.wait_until(lambda: second.pid in by_pid(), "the second one's waits")

    groups = json.loads(bpf.profctl("stacks", "--json").stdout)["stacks"]
    assert [sorted(thread["pid"] for thread in group["threads"]) for group in groups] == \
        [sorted([first.pid, second.pid] * count) for count in (1, 2)]

    (CGROUP.parent / "cgroup.procs").write_text(str(first.pid))
    procfs.wait_until(lambda: by_pid()[first.pid].exit_ns, "the first one to leave")
    threads = by_pid()
    assert stranger.pid not in threads
    assert threads[second.pid].start_ns >= joined_ns and not threads[second.pid].exit_ns
