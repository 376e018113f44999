"""The BPF engine, on processes that the tests start. Cgroups and the machine are in tests/vm."""

import math
import os
import shutil
import signal
import time

import pytest

from harness import kernel_objects, procfs
from harness.accounts import TOTAL_TOLERANCE, assert_adds_up, lost_ns, process_rows, record_step
from harness.folded import TRUNCATED
from harness.machine import MACHINE
from harness.programs import PROGRAMS
from harness.services import Redis
from harness.tolerance import (SIGMAS, SLACK, assert_share, assert_sixty_thirty_ten, fewer,
                               nearly_all, needs_real_speed)
from harness.whole_stacks import assert_nearly_all_whole

BPF = ("--engine", "bpf")
FAST = (*BPF, "--rate", 2000)


@pytest.mark.parametrize("threads, rate_hz", [(1, 250), (4, 999), (1, 10000)])
def test_the_samples_alone_give_the_shares_the_total_and_the_rate(bpf, threads, rate_hz):
    workload = bpf.workload("shares", threads, 1500)
    stacks = record_step(bpf, workload, *BPF, "--rate", rate_hz)
    ledger = bpf.ledger(workload.pid)
    assert (ledger["engine"], ledger["engine_reason"]) == ("bpf", "as asked")
    assert ledger["sampled_ns"] == pytest.approx(ledger["kernel_ns"], rel=TOTAL_TOLERANCE)
    achieved_hz = ledger["sample_count"] / ledger["sampled_ns"] * 1e9
    assert 0.7 / SLACK * rate_hz <= achieved_hz <= 1.01 * rate_hz
    assert_sixty_thirty_ten(stacks, ledger["sample_count"])
    assert stacks.through("run_rounds", "sixty") == stacks.through("sixty")


def test_one_sample_a_second(bpf):
    workload = bpf.workload("shares")
    bpf.attach(workload, *BPF, "--rate", 1)
    bpf.profctl("stop")
    ledger = bpf.ledger(workload.pid)
    assert ledger["period_ns"] == 10**9 and abs(ledger["sampled_ns"] - ledger["kernel_ns"]) < 2e9
    assert bpf.folded().through("main", "run_rounds") > 0


def test_both_engines_agree(bpf):
    """They sample the same stretch of the same program, from two profd."""
    target = PROGRAMS["sqlite3"](bpf)
    other = bpf.spawn(*bpf.profd_command("attach", target.pid, *FAST, "-o", "bpf.msgpack"))
    bpf.attach(target, "--engine", "signal")
    bpf.wait_for_samples(target.pid, 500)
    bpf.profctl("stop")
    other.send_signal(signal.SIGINT)
    assert other.wait(procfs.PATIENCE_S) == 0
    ours, theirs = bpf.saved_stacks("bpf.msgpack"), bpf.folded()
    names = {name for stack in theirs.stacks for name in stack if name.startswith("sqlite3")}
    assert len(names) > 10
    for name in names:
        a, b = ours.through(name), theirs.through(name)
        share = (a + b) / (ours.sampled + theirs.sampled)
        # The two began a moment apart.
        tolerance = 0.02 + SIGMAS * math.sqrt(
            share * (1 - share) * (1 / ours.sampled + 1 / theirs.sampled))
        assert a / ours.sampled == pytest.approx(b / theirs.sampled, abs=tolerance), name


@pytest.mark.parametrize("name", PROGRAMS)
def test_stacks_are_whole_in(bpf, name):
    assert_nearly_all_whole(bpf, PROGRAMS[name](bpf).pid, 4000, *FAST)


def test_stacks_are_whole_in_redis_under_load(bpf):
    with Redis() as redis, redis.under_load():
        stacks = assert_nearly_all_whole(bpf, redis.pid, 3000, *FAST)
    assert stacks.through("aeMain", "processCommand") > 0.1 * stacks.sampled, stacks


@pytest.mark.parametrize("workload, callers", [
    (["shares-static"], ["main", "run_rounds"]),
    (["shares-musl"], ["main", "run_rounds"]),
    (["odd_places", "handler"], ["main", "raises", "in_handler"]),
    (["odd_places", "vdso"], ["main"]),
    (["tight_stacks", "coroutine"], ["cramped"]),
    (["generated", "map", "made_here"], ["main", "made_here"]),
], ids=["static", "musl", "handler", "vdso", "coroutine", "generated"])
def test_callers_are_found_in(bpf, workload, callers):
    stacks = bpf.profile(bpf.workload(*workload), 0.2, *FAST)
    assert stacks.through(*callers) >= 0.9 * stacks.total, stacks


def test_a_recursion_5000_deep_is_whole(bpf):
    stacks = record_step(bpf, bpf.workload("recursion", 5000), *BPF)
    whole = stacks.weight(lambda stack: stack.count("descend") == 5000 and "run" in stack)
    assert whole == stacks.through("bottom") > 0.9 * stacks.total


def test_a_stack_beyond_the_cap_is_marked_and_sampled_less_often(bpf):
    workload = bpf.workload("wide_frames", 10)
    bpf.profile(workload, 0.3, *BPF, "--rate", 10000)
    stacks, ledger = assert_adds_up(bpf, workload.pid), bpf.ledger(workload.pid)
    assert stacks.through(TRUNCATED, "bottom", "wide") > 0.9 * stacks.total, stacks
    assert lost_ns(ledger, "truncated", "larger than its copy") == ledger["truncated_ns"]
    assert ledger["sample_count"] < 0.2 * stacks.total
    assert any("backed off" in note for note in ledger["notes"])


def test_untouched_pages_of_a_stack_are_passed_over(bpf):
    stacks = bpf.profile(bpf.workload("wide_frames", 3), 0.2, *FAST)
    assert stacks.through("main", "wide", "bottom") > 0.9 * stacks.total, stacks


def test_kernel_frames_are_joined_to_their_callers(bpf):
    workload = bpf.workload("system_time")
    stacks = bpf.profile(workload, 1, "--kernel", "--rate", 999)
    ledger = bpf.ledger(workload.pid)
    assert (ledger["engine"], ledger["engine_reason"]) == ("bpf", "for --kernel")
    for stack in stacks.stacks:
        in_kernel = [name.endswith("_[k]") for name in stack]
        assert in_kernel == sorted(in_kernel), stack
    calling = stacks.through("main", "in_kernel")
    kernel_ns, user_ns = workload.measured["kernel_ns"], workload.measured["user_ns"]
    assert_share(calling, stacks.sampled, kernel_ns / (kernel_ns + user_ns), ledger["sample_count"])
    assert stacks.through("in_kernel", MACHINE.SYSTEM_CALL_FRAME) > 0.8 * calling, stacks
    assert max(bpf.snapshot()["frames"]["address"]) < 1 << 63, "a kernel address has leaked"


@pytest.mark.parametrize("kind", ["threads", "processes", "execs"])
def test_work_that_lasts_a_millisecond(bpf, kind):
    count = fewer(800)
    workload = bpf.workload("churn", kind, count)
    stacks = record_step(bpf, workload, *BPF, "--children", "--rate", 999)
    assert stacks.sampled >= nearly_all(0.97) * stacks.total
    assert stacks.through(TRUNCATED) <= 0.02 * SLACK * stacks.total, stacks
    assert not any(name.endswith("_[k]") for stack in stacks.stacks for name in stack)
    # The rest goes to starting and ending them.
    assert_share(stacks.through("brief"), stacks.total, count / 1e3 * 999 / stacks.total,
                 stacks.total / 4)
    if kind != "threads":
        children = process_rows(bpf.snapshot())[1:]
        assert len(children) == count
        assert all(child["parent_pid"] == workload.pid and child["kernel_ns"] >= 1e6
                   and child["command"].endswith("once" if kind == "execs" else str(count))
                   for child in children)


def test_children_are_left_out_unless_asked_for(bpf):
    workload = bpf.workload("churn", "processes", 200)
    bpf.profd("attach", workload.pid, *FAST)
    workload.step("done")
    ledger = bpf.ledger(workload.pid)
    assert ledger["process_count"] == 1 and ledger["children_ns"] > 0.15e9
    assert bpf.folded().through("brief") == 0


@pytest.mark.parametrize("change", ["fork", "exec", "exec-in-thread", "daemonize", "main-exits"])
def test_sampling_goes_on_after(bpf, change):
    workload = bpf.workload("lifecycle", change)
    workload.run_for(0.2)  # this is not to be counted, whichever thread carries it along
    start_s = time.monotonic()
    bpf.attach(workload, *FAST, "--children")
    workload.step("changed")
    procfs.wait_for_cpu(workload.measured["pid"], 0.2)
    bpf.profctl("stop")
    elapsed_s = time.monotonic() - start_s
    stacks = assert_adds_up(bpf, workload.pid)
    assert stacks.through("after_change") >= 0.18 * 2000, stacks
    assert stacks.sampled >= 0.97 * stacks.total
    assert max(bpf.snapshot()["threads"]["kernel_ns"]) < elapsed_s * 1e9
    workload.finish()


def test_the_recording_ends_with_its_last_process(bpf):
    workload = bpf.workload("shares")
    bpf.attach(workload, *FAST)
    workload.finish()
    procfs.wait_until(lambda: not bpf.ledger(workload.pid)["running"], "the recording to end")
    assert assert_adds_up(bpf, workload.pid).through("run_rounds") > 0


@needs_real_speed("the execs fill the ring")
def test_a_program_rewritten_before_profd_looks_is_not_given_the_new_names(bpf):
    daemon = bpf.serve()
    shutil.copy(bpf.program("churn"), bpf.directory / "program")
    shell = bpf.converse("sh", "-c", f"""echo ready; read go
        for i in $(seq 50); do ./program once; done
        sleep 0.05; cat {bpf.program("shares")} >program; echo done; read go""")
    bpf.profd("attach", shell.pid, *FAST, "--children")
    daemon.send_signal(signal.SIGSTOP)
    shell.step("done")
    daemon.send_signal(signal.SIGCONT)
    stacks = bpf.folded()
    in_program = stacks.weight(lambda stack: stack[-1].startswith("program+0x"))
    assert in_program >= 50 and stacks.through("main") == 0, stacks


def test_lost_records_are_in_the_ledger(bpf):
    daemon = bpf.serve()
    workload = bpf.workload("shares")
    bpf.attach(workload, *BPF, "--rate", 10000)
    daemon.send_signal(signal.SIGSTOP)
    # The largest ring holds 6,000 such samples.
    workload.run_for(1 * SLACK)
    daemon.send_signal(signal.SIGCONT)
    workload.run_for(0.2)
    bpf.profctl("stop")
    assert_adds_up(bpf, workload.pid)
    ledger = bpf.ledger(workload.pid)
    (loss,) = (loss for loss in ledger["losses"] if loss["reason"] == "ring full")
    assert loss["count"] > fewer(2000)
    assert loss["time_ns"] > nearly_all(0.9) * ledger["unsampled_ns"] > 0.2e9
    assert any("could not keep up" in note for note in ledger["notes"])


@needs_real_speed("forks miss most ticks at this rate")
def test_lost_records_of_processes_born_meanwhile_are_in_the_ledger(bpf):
    daemon = bpf.serve()
    workload = bpf.workload("churn", "processes", 1200)
    bpf.profd("attach", workload.pid, *BPF, "--children", "--rate", 10000)
    daemon.send_signal(signal.SIGSTOP)
    workload.step("done")
    daemon.send_signal(signal.SIGCONT)
    bpf.ledger(workload.pid)
    bpf.profctl("stop")
    assert_adds_up(bpf, workload.pid)
    ledger = bpf.ledger(workload.pid)
    assert lost_ns(ledger, "unsampled", "ring full") > 0.85 * ledger["unsampled_ns"] > 0.2e9, ledger


def test_pids_are_those_of_the_daemons_namespace(bpf, machine):
    unshare = ("unshare", "--pid", "--fork", "--mount-proc")
    machine.require(*unshare)
    # From outside, a container's processes have their outer pids.
    container = bpf.converse(*unshare, bpf.program("shares"))
    bpf.attach(container, *FAST, "--children")
    busiest = max(process_rows(bpf.snapshot()), key=lambda row: row["kernel_ns"])
    assert [busiest["pid"]] == procfs.children(container.pid)
    bpf.end(container.process)

    # From inside they have their inner ones, also those in a namespace further down.
    script = f"echo $$; unshare --pid --fork {bpf.program('churn')} execs 100 >/dev/null"
    result = bpf.run(*unshare, bpf.program("profd"), "run", *FAST, "-o", "inner.msgpack", "--",
                     "sh", "-c", script, input="\n")
    rows = process_rows(bpf.saved_snapshot("inner.msgpack"))
    pids = {row["pid"] for row in rows}
    assert rows[0]["pid"] == int(result.stdout) and len(pids) >= 102 and max(pids) < 200
    assert all(row["parent_pid"] in pids for row in rows[1:])
    assert bpf.saved_stacks("inner.msgpack").through("main", "brief") > 100


def test_nothing_is_placed_in_the_target(bpf):
    workload = bpf.workload("shares")
    before = procfs.read(workload.pid, "maps"), procfs.fields(workload.pid)["SigCgt"]
    bpf.attach(workload, *BPF)
    assert (procfs.read(workload.pid, "maps"), procfs.fields(workload.pid)["SigCgt"]) == before


@pytest.mark.parametrize("ending", ["detach", "SIGKILL"])
def test_nothing_is_left_in_the_kernel_after(bpf, ending):
    daemon = bpf.serve()
    workload = bpf.workload("shares")
    bpf.attach(workload, *BPF)
    objects, events = kernel_objects.held(daemon.pid)
    assert events == os.cpu_count() and kernel_objects.surviving(objects) == objects
    assert {kind for kind, _ in objects} == set(kernel_objects.OPENERS)
    if ending == "detach":
        bpf.profctl("detach")
        assert kernel_objects.held(daemon.pid) == (set(), 0)
    else:
        bpf.end(daemon)
    # A perf event that was left would keep its program alive.
    procfs.wait_until(lambda: not kernel_objects.surviving(objects), "the objects to be freed")
    workload.finish()
