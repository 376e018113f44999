"""Shares and totals are right, whatever the rate, the parallelism or the way of linking."""

import re

import pytest

from harness import procfs
from harness.accounts import TOTAL_TOLERANCE, assert_adds_up, lost_ns, record_step, uses_bpf
from harness.folded import UNSAMPLED
from harness.tolerance import assert_share, assert_sixty_thirty_ten, nearly_all

ROUNDS_PER_SECOND = 1100
SLOWEST_TICK_HZ = 100


def test_samples_give_the_shares_and_the_kernels_total(box):
    workload = box.workload("shares", 1, 2 * ROUNDS_PER_SECOND)
    box.profd("attach", workload.pid)
    workload.step("done")
    # With sampling under way, the samples alone must add up, with no help from the ledger.
    before, start_s = box.folded(), procfs.cpu_seconds(workload.pid)
    workload.step("done")
    kernel_s = procfs.cpu_seconds(workload.pid) - start_s
    box.profctl("stop")
    workload.finish()

    stacks, ledger = box.folded(), box.ledger(workload.pid)
    sampled_s = (stacks.sampled - before.sampled) * ledger["period_ns"] / 1e9
    assert sampled_s == pytest.approx(kernel_s, rel=TOTAL_TOLERANCE)
    assert_sixty_thirty_ten(stacks, ledger["sample_count"])
    assert stacks.through("main", "run_rounds", "sixty") == stacks.through("sixty")


@pytest.mark.parametrize("variant", ["shares-static", "shares-musl"])
def test_static_and_musl_programs(box, variant):
    workload = box.workload(variant, 2)
    stacks = box.profile(workload, 1)
    assert_sixty_thirty_ten(stacks, box.ledger(workload.pid)["sample_count"])
    assert stacks.through("run_rounds", "sixty") == stacks.through("sixty")
    assert stacks.through("main", "sixty") > 0


@pytest.mark.parametrize("threads, rate_hz", [(4, 250), (1, 19), (1, 5000)])
def test_any_rate_and_parallelism_gives_the_same_shares_and_total(box, threads, rate_hz):
    workload = box.workload("shares", threads, 2 * ROUNDS_PER_SECOND)
    stacks = record_step(box, workload, "--rate", rate_hz)
    ledger = box.ledger(workload.pid)
    assert ledger["period_ns"] == pytest.approx(1e9 / rate_hz, rel=1e-3)
    assert stacks.sampled >= nearly_all(0.9) * stacks.total, ledger
    assert_sixty_thirty_ten(stacks, ledger["sample_count"])

    achieved_hz = ledger["sample_count"] / ledger["sampled_ns"] * 1e9
    assert 0.5 * min(rate_hz, SLOWEST_TICK_HZ) <= achieved_hz <= 1.01 * rate_hz
    stated_hz = [float(figure.replace(",", ""))
                 for figure in re.findall(r"([\d,.]+) Hz", box.profctl("report").stdout)]
    assert pytest.approx(achieved_hz, rel=0.1) in stated_hz


def test_system_time_lands_on_the_calling_stack(box):
    workload = box.workload("system_time")
    stacks = box.profile(workload, 1.5)
    kernel_ns, user_ns = workload.measured["kernel_ns"], workload.measured["user_ns"]
    assert_share(stacks.through("main", "in_kernel"), stacks.sampled,
                 kernel_ns / (kernel_ns + user_ns), box.ledger(workload.pid)["sample_count"])


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_time_in_short_lived_threads_and_processes_is_counted(box, kind):
    workload = box.workload("short_lived", kind)
    box.profd("attach", workload.pid, "--children")
    workload.step("done")
    box.profctl("stop")
    measured = workload.finish()

    stacks = assert_adds_up(box, workload.pid, measured["all_ns"] / 1e9)
    steady_share = measured["steady_ns"] / measured["all_ns"]
    assert_share(stacks.through("steady"), stacks.total, steady_share)
    ledger = box.ledger(workload.pid)
    if uses_bpf(ledger):
        assert stacks.through("brief") > stacks.through(UNSAMPLED)
    else:
        assert lost_ns(ledger, "unsampled", "ended before") > 0.5 * ledger["unsampled_ns"], ledger


def test_threads_born_later_are_sampled_and_kept_after_they_exit(box):
    workload = box.workload("late_threads")
    box.profd("attach", workload.pid)
    workload.step("done")
    workload.step("done")
    stacks = box.folded("--by-thread")
    workload.finish()

    for name in ("first", "second"):
        on_its_thread = stacks.weight(lambda stack: name in stack[0] and f"{name}_job" in stack)
        assert on_its_thread == stacks.through(f"{name}_job")
        assert on_its_thread >= 0.4 * stacks.total, stacks


def test_several_targets_keep_their_own_profiles(box):
    shares, other = box.workload("shares"), box.workload("masked", "open")
    box.profd("attach", shares.pid, other.pid)
    box.wait_for_samples(other.pid, 50)
    box.profctl("stop", "--pid", other.pid)
    other_stacks = assert_adds_up(box, other.pid)
    box.wait_for_samples(shares.pid, box.ledger(shares.pid)["sample_count"] + 100)

    stacks = box.folded("--pid", shares.pid)
    assert stacks.through("sixty") > 0 and stacks.through("while_open") == 0
    assert other_stacks.through("while_open") > 0 and other_stacks.through("sixty") == 0
    assert box.folded("--pid", other.pid).stacks == other_stacks.stacks
    shares.finish()
    other.finish()


def test_an_ordinary_user_profiles_inside_a_filter_that_denies_perf_and_bpf(restricted):
    """As in a container: one filter holds the daemon, the client and the target."""
    script = f"""
        mkfifo input
        {restricted.program("shares")} <input >output &
        exec 3>input
        {restricted.program("profd")} attach $! -d 1s -o profile.msgpack 3>&-
        exec 3>&-
        wait $!"""
    restricted.run("--deny-kernel-sampling", "sh", "-ec", script)
    stacks = restricted.saved_stacks("profile.msgpack")
    assert_sixty_thirty_ten(stacks)
