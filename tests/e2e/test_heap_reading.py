"""Real heap recordings: what one step saves, and what views, selections and diff make of them."""

import json
import math
import time

import pytest

from harness import heap
from harness.heap import LEAK_BYTES, MIB
from harness.profiles import flat, report

LIVE = ("--metric", "heap-live")


@pytest.mark.parametrize("name", ["out.pb.gz", "out.folded"])
def test_a_format_with_one_metric_gets_the_live_heap(sandbox, name):
    costs = flat(sandbox, heap.record_leak(sandbox, name), step=1)
    assert costs["leak"] == (LEAK_BYTES, LEAK_BYTES) and "churn" not in costs


def test_one_step_takes_a_metric_and_refuses_a_missing_one_at_once(sandbox):
    path = heap.record_leak(sandbox, "out.folded", "--metric", "heap-allocated")
    assert flat(sandbox, path, step=1)["churn"][0] > LEAK_BYTES
    path = heap.record_leak(sandbox, "out.pb.gz", "--metric", "cpu")
    assert "pprof, cpu" in sandbox.profctl("report", path).stdout
    result = sandbox.profd("run", *LIVE, "-o", "out.svg", "--", "touch", "ran", check=False)
    assert result.returncode == 2 and "--heap" in result.stderr
    assert not (sandbox.directory / "ran").exists()
    workload = sandbox.workload("leaky")
    assert sandbox.profd("attach", workload.pid, "--heap", *LIVE, check=False).returncode == 2


def test_without_hooks_such_a_format_gets_the_time(sandbox):
    result = sandbox.profd("run", "--heap", "-o", "out.pb.gz", "--", sandbox.program("leaky-own"),
                           "once", 1, MIB, 256)
    assert "linked into the program" in result.stderr
    assert "pprof, cpu" in sandbox.profctl("report", "out.pb.gz").stdout


def test_the_heap_view_does_not_call_an_imported_heap_empty(sandbox):
    result = sandbox.profctl("report", heap.record_leak(sandbox, "out.pb.gz"), "--view", "heap",
                             check=False)
    assert result.returncode == 1 and "--view tree" in result.stderr


@pytest.mark.parametrize("metric", ["live", "allocated"])
def test_every_view_has_the_same_total(sandbox, metric):
    path = heap.record_leak(sandbox)
    total = report(sandbox, path, "heap")["heap"][f"{metric}_bytes"]
    assert total >= LEAK_BYTES
    for view in "summary flat tree callers lines threads timeline heap".split():
        assert report(sandbox, path, view, "--metric", f"heap-{metric}")["total"] == total, view


def test_selections_apply_to_the_survivors(sandbox):
    def live_bytes(*selection):
        answer = report(sandbox, "leak.msgpack", "heap", *selection)
        assert answer["total"] == answer["heap"]["live_bytes"] == \
            sum(row["live_bytes"] for row in answer["survivors"])
        return answer["total"]

    workload = sandbox.workload("leaky", 64, 32 * MIB, 0, 2)
    sandbox.profd("attach", workload.pid, "--heap")
    workload.step("done")
    time.sleep(0.02)  # allocations have times only as fine as the kernel's tick
    between = f"+{sandbox.snapshot()['recording']['duration_ns'] // 1000}us"
    time.sleep(0.02)
    workload.step("done")
    workload.step("done")
    sandbox.profctl("dump", "-o", "leak.msgpack")
    for selection, mib in [((), 192), (("--until", between), 64), (("--since", between), 128),
                           (("--thread", workload.pid), 96), (("--exclude", "work"), 192),
                           (("--since", between, "--thread", workload.pid), 64)]:
        assert live_bytes("--focus", "leak", "--min-percent", 0, *selection) == mib * MIB, selection


def test_the_gate_judges_the_heap(sandbox):
    def status(*paths):
        return sandbox.profctl("diff", *paths, *LIVE, "--fail-above", "30%", check=False).returncode

    small = heap.record_leak(sandbox, "small.msgpack")
    large = heap.record_leak(sandbox, "large.msgpack", leak_bytes=2 * LEAK_BYTES)
    assert (status(small, small), status(small, large), status(large, small)) == (0, 3, 0)


def test_margins_follow_the_samples_that_were_really_taken(sandbox):
    """So many blocks make profd sample more rarely, and merge those that are left at the exit."""
    leak_mib, block_bytes = 32, 64
    sandbox.profd("run", "--heap=1", "-o", "p", "--", sandbox.program("leaky"), "once", leak_mib,
                  block_bytes, 0)
    found = report(sandbox, "p", "heap")["heap"]
    assert 0 < found["margin_bytes"] < found["live_bytes"] / 4
    change = json.loads(sandbox.profctl("diff", "p", "p", *LIVE, "--json").stdout)
    assert change["whole"]["margin"] >= 0.99 * math.sqrt(2) * found["margin_bytes"]


def test_a_brief_run_claims_no_steady_rss(sandbox):
    summary = sandbox.profd("run", "--heap", "-o", "out.msgpack", "--", "ls", "/").stderr
    assert "still live" in summary
    brief = sandbox.saved_snapshot("out.msgpack")["recording"]["duration_ns"] < 0.5e9
    assert not (brief and "RSS grew by 0 B" in summary)
