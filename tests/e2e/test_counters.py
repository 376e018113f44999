"""The memory of targets beside their samples, and profd's own cost."""

import json

import pytest

from harness import procfs

MIB = 1 << 20


def readings(box, kind, process=0):
    table = box.snapshot()["counters"]
    return [size for _, size, of, which in sorted(zip(table["time_ns"], table["bytes"],
                                                      table["process"], table["kind"]))
            if (of, which) == (process, kind)]


def await_kernels_figures(box, pid):
    """Other processes that map the same libraries come and go, which moves USS a little."""
    def agrees(kind, *keys):
        expected = sum(procfs.size_bytes(pid, key, "smaps_rollup") for key in keys)
        return readings(box, kind)[-1:] == [pytest.approx(expected, abs=MIB)]

    procfs.wait_until(lambda: agrees("rss", "Rss") and agrees("uss", "Private_Clean",
                                                              "Private_Dirty"), "RSS and USS")


def test_rss_and_uss_are_the_kernels(box):
    workload = box.workload("waiting", "memory", 64)
    box.profd("attach", workload.pid, "--engine", "signal" if box.restricted else "auto")
    await_kernels_figures(box, workload.pid)
    workload.step("done")
    await_kernels_figures(box, workload.pid)
    assert readings(box, "uss")[0] < 4 * MIB and readings(box, "uss")[-1] > 64 * MIB


def test_shared_memory_is_not_in_uss_and_an_exit_ends_the_readings(bpf):
    workload = bpf.workload("waiting", "memory", 64)
    workload.step("done")
    workload.step("done")
    bpf.profd("attach", workload.pid, "--engine", "bpf", "--children")
    await_kernels_figures(bpf, workload.pid)
    assert readings(bpf, "uss")[-1] < 4 * MIB and readings(bpf, "rss")[-1] > 64 * MIB
    assert readings(bpf, "rss", process=1)[-1] > 64 * MIB
    workload.finish()
    procfs.wait_until(lambda: readings(bpf, "rss")[-1] == 0, "a reading of 0")


def test_status_gives_the_daemons_own_cost(sandbox, daemon):
    before_s = procfs.cpu_seconds(daemon.pid)
    cost = json.loads(sandbox.profctl("status", "--json").stdout)["daemon"]
    assert before_s <= cost["cpu_ns"] / 1e9 <= procfs.cpu_seconds(daemon.pid)
    assert cost["rss_bytes"] == pytest.approx(procfs.size_bytes(daemon.pid, "VmRSS"), abs=MIB)
    assert cost["peak_rss_bytes"] >= cost["rss_bytes"]
    assert 0 < cost["uptime_ns"] < procfs.PATIENCE_S * 1e9
    assert "of a core); " in sandbox.profctl("status").stdout
