"""Wall mode: each thread's whole life, by state and stack, with no harm to those that wait."""

import json
import os
import signal
import time

import pytest

from harness import procfs
from harness.builds import compile_workload
from harness.history import History, private_copy, span, stamp
from harness.machine import MACHINE
from harness.sandbox import PYTHON
from harness.tolerance import assert_share
from harness.users import ALICE, as_user
from harness.waits import UNSAMPLED, Waits

MS = 1_000_000
# For naps that must outlast an exec, and the reading of its unwind data.
STRETCH = round(procfs.SLOWDOWN)
LONG_MS = STRETCH * MS


@pytest.fixture(params=["signal", "bpf"])
def engine(request):
    """A sandbox and the options of one engine; that of signals runs as an ordinary user."""
    box = request.getfixturevalue("bpf" if request.param == "bpf" else "restricted")
    return box, ("--engine", request.param)


def record(box, workload, seconds, *options):
    box.profd("attach", workload.pid, "--mode", "wall", *options)
    time.sleep(seconds)
    return stop(box)


def stop(box):
    box.profctl("stop")
    waits = Waits(box.snapshot())
    waits.assert_adds_up()
    return waits


def wait_for_stacks(box):
    """Until every thread has a wait with a stack, which takes the unwind rows of its modules."""
    procfs.wait_until(lambda: all(thread.ns("blocked") > thread.ns("blocked", through=UNSAMPLED)
                                  for thread in Waits(box.snapshot()).threads if thread.tid),
                      "every thread's stack")


def wait_until_asleep(pid):
    procfs.wait_until(lambda: all(status["State"][0] == "S"
                                  for status in procfs.thread_fields(pid).values()), "sleep")


def switches(pid):
    return {tid: (status["voluntary_ctxt_switches"], status["nonvoluntary_ctxt_switches"])
            for tid, status in procfs.thread_fields(pid).items()}


def test_a_quarter_computing_and_three_quarters_waiting(engine):
    box, options = engine
    workload = box.workload("waiting", "quarter")
    box.profd("attach", workload.pid, "--mode", "wall", *options)
    wait_for_stacks(box)
    box.profctl("start")
    time.sleep(1.5)
    thread = stop(box).named("quarter")
    workload.finish()  # it has checked that no wait was interrupted

    # On a busy machine, it also waits for a CPU; the workload's own cycle leaves that out.
    cycles_ns = thread.ns("running", "blocked")
    assert thread.ns("running") / cycles_ns == pytest.approx(0.25, abs=0.03)
    assert thread.ns("running", through="compute") / cycles_ns > 0.18
    assert thread.ns("blocked", through="await_events") / cycles_ns == pytest.approx(0.75, abs=0.04)
    assert thread.commonest()[:3] == (MACHINE.EPOLL_WAIT, "await_events", "quarter")
    assert sum(wait["duration_ns"] for wait in thread.waits) == \
        pytest.approx(thread.ns("runnable", "blocked"), rel=0.05)

    row, = (row for row in json.loads(box.profctl("report", "--view", "threads", "--json").stdout)
            ["threads"] if row["name"] == "quarter")
    assert (row["blocked_ns"], row["runnable_ns"]) == (thread.ns("blocked"), thread.ns("runnable"))
    assert box.ledger(workload.pid)["mode"] == "wall"


def test_brief_waits_count_by_their_length(sandbox):
    sandbox.profd("run", "--mode", "wall", "--rate", 1000, "--engine", "signal",
                  "-o", "out.msgpack", "--",
                  "sh", "-c", f"sleep 2 | {sandbox.program('waiting')} mixed > told")
    told = dict(line.split("=") for line in (sandbox.directory / "told").read_text().split()
                if "=" in line)
    waits = Waits(sandbox.saved_snapshot("out.msgpack"))
    waits.assert_adds_up()
    thread = waits.named("mixed")
    blocked_ns = int(told["brief_ns"]) + int(told["long_ns"])
    assert thread.ns("blocked") == pytest.approx(blocked_ns, rel=0.05)
    assert thread.ns("blocked", through=UNSAMPLED) < 0.1 * blocked_ns
    # Looks into one turn are not independent, so its two halves count as the samples.
    brief_ns, long_ns = (thread.ns("blocked", through=name) for name in ("brief_wait", "long_wait"))
    assert_share(brief_ns, brief_ns + long_ns, int(told["brief_ns"]) / blocked_ns,
                 samples=2 * blocked_ns / (10 * MS))


def test_threads_that_share_a_cpu_are_runnable_and_not_blocked(engine):
    box, options = engine
    workload = box.workload("waiting", "rivals")
    waits = record(box, workload, 1, *options)
    rivals = [thread for thread in waits.threads if thread.name == "rival"]
    assert len(rivals) == 3
    for thread in rivals:
        assert thread.ns("runnable", through="rival") > 0.58 * thread.life_ns
        assert thread.ns("blocked") < 0.06 * thread.life_ns


def test_brief_threads_that_only_wait_for_a_cpu_are_not_called_blocked(bpf):
    workload = bpf.workload("waiting", "churn")
    lasting = procfs.tids(workload.pid)
    waits = record(bpf, workload, 0.5, "--engine", "bpf")
    brief = [thread for thread in waits.threads if thread.tid not in lasting[:2]]
    off_ns = sum(thread.ns("runnable", "blocked", "unknown") for thread in brief)
    assert off_ns > 100 * MS and sum(thread.ns("blocked") for thread in brief) < 0.2 * off_ns
    assert "% unknown" in bpf.profctl("report").stdout


def test_a_sleeper_that_may_not_be_traced_is_blocked(restricted):
    code = "import ctypes; print('ready', flush=True); input(); ctypes.CDLL(None).prctl(4, 0); " \
           "import threading, time; threading.Thread(target=time.sleep, args=[9]).start(); " \
           "print('done', flush=True)"
    workload = restricted.converse(PYTHON, "-c", code)
    restricted.profd("attach", workload.pid, "--mode", "wall")
    workload.step("done")
    time.sleep(0.5)
    sleeper, = (thread for thread in stop(restricted).threads if thread.tid and not thread.main)
    assert sleeper.ns("blocked", through="[no permission]") > 0.7 * sleeper.life_ns
    with open(f"/proc/{workload.pid}/task/{sleeper.tid}/schedstat") as figures:
        assert sleeper.ns("runnable") <= int(figures.read().split()[1]) + 5 * MS


def test_a_shared_daemon_shows_a_user_only_what_the_kernel_would(shared):
    def ask(*command):
        result = shared.run(ALICE, *command)
        assert result.returncode == 0, result.stderr
        return result.stdout

    target = shared.process(*as_user(ALICE))
    ask("profd", "attach", target.pid, "--mode", "wall", "--engine", "signal")
    procfs.wait_until(lambda: "Py_RunMain" in ask("profctl", "dump", "--format", "folded"),
                      "a wait")
    assert "Py_RunMain" in ask("profctl", "stacks")

    os.write(target.process.stdin.fileno(), b"prctl(4, 0); print('done', flush=True); import time; "
             b"[os.times() and time.sleep(0.01) for _ in range(30)]; print('done', flush=True); "
             b"import select; select.select([], [], [])\n")
    target.expect("done")
    target.expect("done")
    time.sleep(0.2)
    folded = ask("profctl", "dump", "--format", "folded")
    assert "[no permission]" in folded and "[blocked in select" not in folded
    result = shared.run(ALICE, "profctl", "stacks")
    assert result.returncode == 1 and "not dumpable" in result.stderr


def test_sleepers_are_never_woken_and_are_read_once(engine):
    box, options = engine
    workload = box.workload("waiting", "pool", 300)
    wait_until_asleep(workload.pid)
    before = switches(workload.pid)
    # The main thread's start-up would be reason enough for the signal engine to arm it.
    del before[workload.pid]
    box.profd("attach", workload.pid, "--mode", "wall", *options)
    wait_for_stacks(box)
    sleepers = [thread for thread in stop(box).threads if not thread.main and thread.tid]
    assert before.items() <= switches(workload.pid).items()
    assert len(sleepers) == 300
    for thread in sleepers:
        assert thread.ns("blocked", through="stay_idle") == thread.life_ns
        assert len(thread.waits) == 1


BUILDS = {"usual": ((), "gcc"), "frame pointers": (("-fno-omit-frame-pointer",), "gcc"),
          "unoptimised": (("-O0",), "gcc"), "clang": (("-fno-omit-frame-pointer",), "clang"),
          "static": (("-static",), "gcc"), "musl": (("-fno-omit-frame-pointer",), "musl-gcc")}
OWN_FUNCTIONS = {"take_shape", "fixed_frame", "varying_frame", "leave_old_frames", "recurse",
                 "block_in_handler", "raise_on_other_stack"}


@pytest.mark.parametrize("build", BUILDS)
def test_blocked_stacks_are_right_without_a_frame_pointer_to_start_from(sandbox, build):
    flags, compiler = BUILDS[build]
    workload = sandbox.converse(compile_workload(sandbox, "waiting", *flags, compiler=compiler),
                                "shapes")
    wait_until_asleep(workload.pid)
    sandbox.profd("attach", workload.pid, "--mode", "wall")
    wait_for_stacks(sandbox)
    sandbox.profctl("start")  # without the time before the rows came
    wait_for_stacks(sandbox)
    waits = stop(sandbox)
    for name, expected in {
            "direct": ["fixed_frame"], "pointer": ["fixed_frame"], "alloca": ["varying_frame"],
            "deep": ["fixed_frame"] + ["recurse"] * 3001, "alloca-pointer": ["varying_frame"],
            "handler": ["fixed_frame", "block_in_handler", "raise_on_other_stack"]}.items():
        stack = waits.named(name).commonest()
        own = [function for function in stack if function in OWN_FUNCTIONS]
        if name == "alloca-pointer" and stack[-1] == "[truncated]":
            assert own == expected  # nothing says which return address is its own
        else:
            assert own == expected + ["take_shape"] and stack[-1] != "[truncated]", (name, stack)


def test_go(restricted):
    workload = restricted.workload("goroutines")
    waits = record(restricted, workload, 0.5)
    workload.step("alive")
    blocked_ns = sum(thread.ns("blocked") for thread in waits.threads)
    assert sum(thread.ns("blocked", through="main.main") for thread in waits.threads) > 400 * MS
    assert sum(thread.ns("blocked", through="[truncated]") for thread in waits.threads) \
        < 0.02 * blocked_ns


def test_a_stopped_target_stays_stopped_and_is_blocked_where_it_was(engine):
    box, options = engine
    workload = box.workload("waiting", "rivals")
    procfs.wait_for_cpu(workload.pid, 0.05)
    os.kill(workload.pid, signal.SIGSTOP)
    procfs.wait_until(lambda: all(status["State"][0] == "T" for status in
                                  procfs.thread_fields(workload.pid).values()), "the stop")
    box.profd("attach", workload.pid, "--mode", "wall", *options)
    wait_for_stacks(box)
    for thread in stop(box).threads:
        assert thread.ns("blocked", through="main" if thread.main else "rival") == thread.life_ns
    assert procfs.fields(workload.pid)["State"][0] == "T"
    os.kill(workload.pid, signal.SIGCONT)
    workload.finish()


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_threads_and_children_that_come_and_go(engine, mode):
    box, options = engine
    workload = box.workload("waiting", "guests", STRETCH)
    box.profd("attach", workload.pid, "--paused", "--children", *options)
    box.profctl("start", "--mode", mode)
    workload.step("done")
    waits = stop(box) if mode == "wall" else Waits(box.snapshot())

    roles = waits.snapshot["processes"]["role"]
    main, sleeper, visitor, child = (waits.named(name)
                                     for name in ("waiting", "renamed", "visitor", "sleep"))
    assert [(thread.main, roles[thread.process]) for thread in (main, sleeper, visitor, child)] == \
        [(True, "target"), (False, "target"), (False, "target"), (True, "child")]
    assert (main.tid, main.start_ns, main.exit_ns) == (workload.pid, 0, 0)
    assert (sleeper.start_ns, sleeper.exit_ns) == (0, 0)
    # The thread reads the clock only once it has a CPU, and a look may have to wait for one too.
    for end in ("start_ns", "exit_ns"):
        assert getattr(visitor, end) == pytest.approx(
            workload.measured[end] - waits.recording["start_unix_ns"], abs=50 * LONG_MS)
    if mode == "cpu":
        assert not waits.rows("portions") and not waits.rows("waits")
        return
    assert visitor.ns("blocked", through="long_wait") / LONG_MS == pytest.approx(200, abs=40)
    assert child.ns("blocked", through="clock_nanosleep") / LONG_MS == pytest.approx(300, abs=50)
    assert main.ns("blocked", through="expect_success") / LONG_MS == pytest.approx(300, abs=50)


def test_kernel_frames(bpf):
    workload = bpf.workload("waiting", "pool")
    wait_until_asleep(workload.pid)
    bpf.profd("attach", workload.pid, "--mode", "wall", "--kernel")
    wait_for_stacks(bpf)
    stack = ";".join(reversed(stop(bpf).named("waiting").commonest()))
    assert "pipe_read" in stack.partition(";main;")[2].partition(";read;")[2], stack


def test_the_command_of_run_is_all_that_waits(engine):
    box, options = engine
    box.profd("run", "--mode", "wall", *options, "-o", "out.msgpack", "--", "sleep", 0.3 * STRETCH)
    thread = Waits(box.saved_snapshot("out.msgpack")).named("sleep")
    assert thread.ns("blocked", through="clock_nanosleep") / LONG_MS == pytest.approx(300, abs=30)
    assert not thread.ns("blocked", through="become_command")


def test_a_wait_has_its_labels_and_can_be_a_stall(engine):
    box, options = engine
    workload = box.workload("slow_turn", STRETCH)
    box.profd("attach", workload.pid, "--mode", "wall", *options)
    wait_for_stacks(box)
    workload.step("done")
    waits = stop(box)
    stall, = waits.markers(kind="stall")
    assert "long_wait" in stall.stack
    labelled = {(waits.labels(row["labels"]).get("job"), "long_wait" in waits.stack(row["node"]))
                for row in waits.rows("portions")
                if row["state"] == "blocked" and row["time_ns"] > 20 * MS}
    assert labelled - {(None, False)} == {("slow", True)}


def record_pool(sandbox, windows):
    workload = sandbox.converse(private_copy(sandbox, "waiting"), "pool", 2, 1)
    history = History(sandbox)
    history.configure({"pool": f"executable = {sandbox.directory}/bin/waiting\nmode = wall"})
    history.start()
    history.wait_for_pids("pool", workload.pid)
    history.wait_for_windows("pool", windows)
    history.stop()
    return history


def test_a_services_windows_each_hold_their_part_of_a_wait(sandbox):
    history = record_pool(sandbox, windows=4)
    for window in map(Waits, history.windows("pool")[2:]):
        window.assert_adds_up()
        idle = [thread.ns("blocked", through="stay_idle") for thread in window.threads]
        assert sorted(idle)[-2:] == [window.recording["duration_ns"]] * 2
        assert "rss" in window.snapshot["counters"]["kind"]


def test_the_timeline_runs_across_a_services_windows(sandbox):
    history = record_pool(sandbox, windows=8)

    def view(name):
        return json.loads(sandbox.profctl(
            "report", "--history", history.directory, "--since", stamp(end_ns - 900 * MS),
            "--until", stamp(end_ns - 100 * MS), "--view", name, "--json").stdout)

    end_ns = span(history.windows("pool")[-1])[1]
    steps = view("timeline")["activity"]
    length_ns = sum(step["duration_ns"] for step in steps)
    assert length_ns == pytest.approx(800 * MS, abs=2 * MS)
    assert all(step["rss_bytes"] for step in steps)
    assert all(step["blocked"] >= 3 * step["duration_ns"] for step in steps)
    assert sum(step["running"] + step["runnable"] + step["blocked"] for step in steps) == \
        pytest.approx(4 * length_ns, rel=0.05)
    assert [row["blocked_ns"] for row in view("threads")["threads"] if row["tid"]][1:] == \
        [length_ns] * 3


def test_an_exec_and_a_main_thread_that_exits_first(engine):
    box, options = engine
    workload = box.workload("waiting", "changes", STRETCH)
    box.profd("attach", workload.pid, "--mode", "wall", *options)
    wait_for_stacks(box)
    workload.step("ready")
    workload.step("ready")
    procfs.wait_until(lambda: any(thread.ns("blocked", through="outlive") > 100 * MS
                                  for thread in Waits(box.snapshot()).threads), "the survivor")
    waits = stop(box)
    main, = (thread for thread in waits.threads if thread.main)
    assert main.ns("blocked", through="before_exec"), main.stacks
    assert main.ns("blocked", through="long_wait"), main.stacks
    assert 0 < main.exit_ns < waits.recording["duration_ns"] - 50 * MS
    assert not main.ns("blocked", through="[truncated]")


def test_misuse(privileged):
    result = privileged.profd("attach", "--all", "--mode", "wall", check=False)
    assert result.returncode == 1 and "--cgroup or --unit" in result.stderr
    workload = privileged.workload("waiting", "pool")
    result = privileged.profd("attach", workload.pid, "--mode", "real", check=False)
    assert result.returncode == 2 and "wall" in result.stderr
