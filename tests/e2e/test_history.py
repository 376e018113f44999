"""Continuous profiling: windows, their files, and ranges over them."""

import json
import os
import random
import resource
import signal
import subprocess
import time

import pytest

from harness import procfs
from harness.annotations import Annotations
from harness.history import History, private_copy, span, stamp, unpack
from harness.refusal import assert_refused
from harness.sandbox import Sandbox
from harness.tolerance import assert_sixty_thirty_ten

RATE = "rate = 250"
PERIOD_NS = 4_000_000


def keep(sandbox, workload, *arguments, lines=RATE, **settings):
    """Starts a workload, and a daemon that has it as the service `app`."""
    history = History(sandbox)
    program = private_copy(sandbox, workload)
    running = sandbox.converse(program, *arguments)
    history.configure({"app": f"executable = {program}\n{lines}"}, **settings)
    history.start()
    history.wait_for_pids("app", running.pid)
    return history, running


def kernel_ns(snapshot):
    return sum(snapshot["threads"]["kernel_ns"])


def weight_ns(snapshot):
    return sum(snapshot["nodes"]["self_ns"])


def notes(snapshot):
    return "\n".join(snapshot["notes"]["text"])


def sample_times(snapshot):
    start_ns = snapshot["recording"]["start_unix_ns"]
    return sorted(start_ns + time_ns for time_ns in snapshot["samples"]["time_ns"])


@pytest.mark.parametrize("engine", ["signal", "bpf"])
def test_windows_touch_and_their_time_adds_up(request, engine):
    """At a rate so low that a thread's samples are far from its time in any one window."""
    sandbox = request.getfixturevalue("bpf" if engine == "bpf" else "restricted")
    history, workload = keep(sandbox, "shares", 4, 2500, lines=f"engine = {engine}", window="100ms")
    before_s = procfs.cpu_seconds(workload.pid)
    workload.step("done")
    used_ns = (procfs.cpu_seconds(workload.pid) - before_s) * 1e9
    history.wait_for_windows("app", 1)
    history.stop()
    workload.finish()
    windows = history.windows("app")
    assert len(windows) > 5 and len({each["recording"]["uid"] for each in windows}) == 1
    assert all(span(a)[1] == span(b)[0] for a, b in zip(windows, windows[1:]))
    whole = history.snapshot()
    assert kernel_ns(whole) == sum(map(kernel_ns, windows)) == pytest.approx(used_ns, rel=0.02)
    assert weight_ns(whole) == pytest.approx(used_ns, abs=5e9 / 19)
    assert history.directory.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in history.files("app")} == {0o600}


def test_a_range_over_two_rates_names_both(sandbox):
    history, _ = keep(sandbox, "shares", lines="rate = 49")
    history.wait_for_windows("app", 1)
    history.config.write_text(history.config.read_text().replace("rate = 49", RATE))
    history.reload()
    history.wait_for_windows("app", 1)
    assert "Hz achieved of 49 to 250 Hz" in sandbox.profctl("report", "--service", "app").stdout


def test_closing_a_window_neither_stops_the_target_nor_arms_it_again(restricted):
    history, workload = keep(restricted, "shares", window="100ms")
    history.wait_for_windows("app", 3)

    def traces():
        return (procfs.read(workload.pid, "timers"),
                [each["voluntary_ctxt_switches"]
                 for each in procfs.thread_fields(workload.pid).values()])

    before = traces()
    history.wait_for_windows("app", 6)
    assert before[0] and traces() == before
    assert_sixty_thirty_ten(restricted.folded())
    assert_refused(restricted.profctl("stop", check=False), "no process is attached")
    workload.finish()


def test_children_are_charged_once_though_they_outlast_windows(tree_box):
    """The first ends long before its parent waits for it."""
    script = """if True:
        import os, sys, time
        print("ready", flush=True)
        sys.stdin.readline()
        for delay_s in (1, 0):
            if not (child := os.fork()):
                while time.process_time() < 0.4:
                    pass
                os._exit(0)
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
            time.sleep(0.3 * delay_s)
            os.waitpid(child, 0)
        print("done", flush=True)
        sys.stdin.readline()"""
    history = History(tree_box)
    python = private_copy(tree_box, "/usr/bin/python3", "python3")
    parent = tree_box.converse(python, "-c", script)
    history.configure({"app": f"executable = {python}\n{RATE}"}, window="100ms")
    history.start()
    history.wait_for_pids("app", parent.pid)
    parent.step("done")
    history.wait_for_windows("app", 2)
    assert kernel_ns(history.snapshot()) == pytest.approx(0.8e9, rel=0.1)


def test_a_program_is_followed_as_it_appears_restarts_and_is_upgraded(box):
    history = History(box)
    program = box.directory / "bin/shares"
    history.configure({"app": f"executable = {program}\n{RATE}"})
    history.start()
    procfs.wait_until(lambda: "No such file" in history.service("app").get("trouble", ""), "a wait")
    bystander = box.converse(private_copy(box, "shares", "shares2"))
    first = box.converse(private_copy(box, "shares"))
    private_copy(box, "shares")
    history.wait_for_pids("app", first.pid)
    second = box.converse(program)
    history.wait_for_pids("app", first.pid, second.pid)
    second.run_for(0.1)
    first.finish()
    second.finish()
    history.wait_for_pids("app")
    third = box.converse(program)
    history.wait_for_pids("app", third.pid)
    third.run_for(0.1)
    snapshot = box.snapshot("--since", "+0")
    assert set(snapshot["processes"]["pid"]) == {first.pid, second.pid, third.pid}
    assert notes(snapshot).count("Gap: nothing of app") == 1
    assert weight_ns(snapshot) == pytest.approx(kernel_ns(snapshot), rel=0.1)
    assert kernel_ns(snapshot) < 2 * snapshot["recording"]["duration_ns"]
    bystander.finish()


def test_processes_that_have_ended_leave_room_for_others(restricted):
    """In one long window, beside one that stays."""
    history, stays = keep(restricted, "shares", 1, 1, window="1h")
    program, pids = restricted.directory / "bin/shares", {stays.pid}
    for _ in range(2):
        workers = [restricted.converse(program, 1, 1) for _ in range(33)]
        history.wait_for_pids("app", stays.pid, *(worker.pid for worker in workers))
        for worker in workers:
            pids.add(worker.pid)
            worker.finish()
    procfs.wait_until(lambda: history.files("app"), "their window to be closed")
    assert set(restricted.snapshot("--since", "+0")["processes"]["pid"]) == pids
    assert "left out" not in history.log


@pytest.fixture(scope="module")
def recorded():
    """Two runs of a daemon, with a gap between them. The second goes on, in a long window."""
    with Sandbox() as sandbox:
        history, workload = keep(sandbox, "shares")
        history.wait_for_windows("app", 5)
        history.stop()
        history.first_run = history.windows("app")
        history.config.write_text(history.config.read_text().replace("200ms", "1h"))
        history.start()
        history.wait_for_pids("app", workload.pid)
        workload.run_for(0.2)
        workload.process.send_signal(signal.SIGSTOP)
        yield history


def test_a_range_is_cut_exactly_at_its_ends(recorded):
    whole = recorded.sandbox.snapshot("--since", "+0")
    assert whole["recording"]["running"] and notes(whole).count("Gap:") == 1
    times, (start_ns, end_ns) = sample_times(whole), span(whole)
    assert start_ns == span(recorded.first_run[0])[0]
    assert times[-1] > span(recorded.first_run[-1])[1]
    cuts = [start_ns, *sorted(random.Random(1).sample(times[1:], 6)), end_ns]
    parts = [recorded.sandbox.snapshot("--since", stamp(a), "--until", stamp(b))
             for a, b in zip(cuts, cuts[1:])]
    for part, a, b in zip(parts, cuts, cuts[1:]):
        assert span(part) == (a, b)
        assert sample_times(part) == [each for each in times if a <= each < b]
        assert kernel_ns(part) == pytest.approx(weight_ns(part), abs=3 * PERIOD_NS)
    assert sum(part["ledger"]["sampled_ns"] for part in parts) == pytest.approx(
        whole["ledger"]["sampled_ns"], abs=100)


def test_one_short_command_shows_a_minute(recorded):
    start_ns = span(recorded.first_run[0])[0]
    for zone, east_s in (("UTC0", 0), ("FAR-13", 13 * 3600)):
        minute = time.strftime("%H:%M", time.gmtime(start_ns // 10**9 + east_s))
        report = json.loads(recorded.sandbox.profctl("report", "--at", minute, "--json",
                                                     env={"TZ": zone}).stdout)
        assert report["recording"]["start_unix_ns"] == start_ns
    for options, phrase in ((("--at", "2001-01-01 03:12"), "the history runs from"),
                            (("--since", "1s", "--until", "2s"), "range is empty"),
                            (("--service", "other"), "nothing of a service 'other'")):
        assert_refused(recorded.sandbox.profctl("report", *options, check=False), phrase)


def test_list_shows_the_stretches_and_every_command_opens_a_window(recorded):
    profctl = recorded.sandbox.profctl
    stretch = json.loads(profctl("list", "--json").stdout)["history"]["stretches"][0]
    assert (stretch["service"], stretch["windows"]) == ("app", len(recorded.first_run))
    assert stretch["end_unix_ns"] == span(recorded.first_run[-1])[1]
    assert "app" in profctl("list", "--history", recorded.directory, "--socket", "none").stdout
    files = recorded.files("app")[1:3]
    assert "sixty" in profctl("report", files[0], "--view", "tree").stdout
    assert "sixty" in profctl("merge", *files, "--format", "folded").stdout
    assert "Changes in" in profctl("diff", *files).stdout


def test_diff_compares_ranges(recorded):
    def sides(*arguments):
        report = json.loads(recorded.sandbox.profctl("diff", *arguments, "--json").stdout)
        return [(report[side]["recording"]["start_unix_ns"],
                 report[side]["recording"]["duration_ns"], report[side]["per"])
                for side in ("before", "after")]

    a, step = span(recorded.first_run[1])[0] + 1234, 200_000_000
    b, c, d = (stamp(a + count * step) for count in (1, 2, 3))
    assert sides(f"{stamp(a)}..{b}", f"{b}..{c}") == [(a, step, 1), (a + step, step, 1)]
    assert sides("--since", b, "--until", c) == [(a, step, 1), (a + step, step, 1)]
    assert sides(f"{stamp(a)}..{b}", f"{b}..{d}") == [(a, step, 0.2), (a + step, 2 * step, 0.4)]
    assert sides(recorded.files("app")[0], "--since", b, "--until", c)[1] == (a + step, step, 1)


def test_a_recording_of_ones_own_comes_first_unless_it_lacks_the_time(recorded):
    sandbox = recorded.sandbox
    other = sandbox.workload("shares")
    sandbox.attach(other)
    try:
        assert sandbox.snapshot("--since", "1h")["processes"]["pid"] == [other.pid]
        earlier = stamp(span(recorded.first_run[0])[0])
        assert other.pid not in sandbox.snapshot("--since", earlier)["processes"]["pid"]
    finally:
        sandbox.profctl("detach")
        sandbox.profctl("reset")
        other.finish()


def test_damaged_files_are_reported_and_cost_only_themselves(recorded, sandbox):
    history = History(sandbox)
    sandbox.run("cp", "-a", recorded.directory, history.directory)
    files = history.files("app")
    kept_ns = sum(weight_ns(unpack(file)) for file in files[:1] + files[5:])
    content = files[1].read_bytes()
    files[1].write_bytes(content[:200] + bytes([content[200] ^ 1]) + content[201:])
    files[2].write_bytes(b"")
    files[3].write_bytes(files[0].read_bytes())
    files[4].unlink()
    os.mkfifo(files[4])
    (history.directory / "app/notes.txt").write_text("mine")
    snapshot = history.snapshot()
    assert weight_ns(snapshot) == kept_ns
    assert all(file.name in notes(snapshot) for file in files[1:4])
    assert "4 windows could not be read" in notes(snapshot)


def test_retention_removes_the_oldest_windows_and_nothing_else(sandbox):
    history, _ = keep(sandbox, "unique_stacks", 300, window="100ms", limits="max-size = 64K")
    history.wait_for_windows("app", 1)
    (history.directory / "app/notes.txt").write_text("mine")
    procfs.wait_until(lambda: history.files("app")[0].name.split("_")[2] != "1.msgpack.gz",
                      "the first window to go")
    assert 0 < history.state()["bytes"] <= 65536
    history.stop()
    numbers = [int(file.name.split("_")[2].split(".")[0]) for file in history.files("app")]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    history.configure({}, window="100ms", limits="max-age = 500ms")
    history.start()
    procfs.wait_until(lambda: not history.files("app"), "the rest to grow old")
    assert (history.directory / "app/notes.txt").read_text() == "mine"


def test_failed_writes_are_reported_once_and_sampling_goes_on(sandbox):
    history, workload = keep(sandbox, "shares", window="100ms")
    history.wait_for_windows("app", 1)
    limits = resource.prlimit(history.daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(history.daemon.pid, resource.RLIMIT_FSIZE, (1000, limits[1]))
    procfs.wait_until(lambda: history.service("app")["windows_lost"] >= 2, "lost windows")
    assert "File too large" in sandbox.profctl("status").stdout
    resource.prlimit(history.daemon.pid, resource.RLIMIT_FSIZE, limits)
    history.wait_for_windows("app", 1)
    assert history.log.count("File too large") == 1 and not history.service("app")["trouble"]
    assert notes(sandbox.snapshot("--since", "+0")).count("Gap:") == 1
    assert len(history.windows("app")) >= 2
    procfs.wait_until(lambda: sandbox.run("rm", "-r", history.directory, check=False).returncode
                      == 0, "the history to be removed")
    history.wait_for_windows("app", 2)
    assert history.windows("app")
    workload.finish()


@pytest.mark.parametrize("engine", ["signal", "bpf"])
def test_a_window_holds_nothing_of_earlier_threads_processes_and_stacks(request, engine):
    sandbox = request.getfixturevalue("bpf" if engine == "bpf" else "restricted")
    history, workload = keep(sandbox, "churn", "threads" if engine == "signal" else "execs", 150,
                             lines=f"{RATE}\nengine = {engine}", window="100ms")
    workload.step("done")
    history.wait_for_windows("app", 3)
    last = history.windows("app")[-1]
    assert (len(last["threads"]["tid"]), last["processes"]["pid"]) == (1, [workload.pid])
    assert not last["nodes"]["self_ns"] and len(last["functions"]["name"]) <= 2
    assert kernel_ns(history.snapshot()) == pytest.approx(workload.measured["all_ns"], rel=0.15)


def test_history_is_not_shown_to_other_users(machine):
    history = History(machine.sandbox)
    history.configure({})
    machine.sandbox.serve("--config", history.config, "--allow-all")
    assert "history" in machine.sandbox.profctl("status", "--json").stdout
    program = machine.sandbox.directory / "profctl"
    machine.sandbox.run("cp", machine.sandbox.program("profctl"), program)
    machine.sandbox.directory.chmod(0o755)

    def as_nobody(*arguments):
        return subprocess.run([program, *arguments], env=machine.sandbox.env, user=65534,
                              group=65534, capture_output=True, text=True)

    assert "history" not in json.loads(as_nobody("status", "--json").stdout)
    assert_refused(as_nobody("report", "--history", history.directory), "private to its owner")


def test_the_heap_is_live_once_and_allocated_once_over_windows(box):
    def megabytes(metric, *selection):
        stacks = history.folded("--metric", metric, *selection)
        return stacks.through("leak") / 2**20

    history, workload = keep(box, "leaky", 40, 1 << 20, 1, lines="heap = 4K", window="100ms")
    procfs.wait_until(lambda: workload.step("done") or megabytes("heap-live"), "the hooks")
    history.wait_for_windows("app", 2)
    before, between = megabytes("heap-live"), time.time_ns()
    history.wait_for_windows("app", 2)  # allocations have times only as fine as the kernel's tick
    workload.step("done")
    history.wait_for_windows("app", 3)
    assert megabytes("heap-live") == megabytes("heap-allocated") == before + 40
    assert megabytes("heap-live", "--since", stamp(between)) == before + 40
    assert megabytes("heap-allocated", "--since", stamp(between)) == 40
    assert megabytes("heap-live", "--until", stamp(between)) == before
    rows = Annotations(history.snapshot())
    start_ns = span(rows.snapshot)[0]
    assert 40 == sum(row["size_bytes"] == 1 << 20 and start_ns + row["time_ns"] > between
                     for row in rows.rows("allocations"))
    workload.finish()


def test_wall_time_and_markers_are_whole_over_windows(box):
    history, workload = keep(box, "annotated", "story", lines=f"{RATE}\nmode = wall",
                             window="100ms")
    history.wait_for_windows("app", 3)
    workload.step("done")
    history.wait_for_windows("app", 3)
    history.stop()
    rows = Annotations(history.snapshot())
    (request,), (unended,) = rows.markers(name="request"), rows.markers(name="never ended")
    assert request.kind == "interval" and request.duration_ns >= 180e6
    assert len(rows.markers(name="first")) == len(rows.markers(name="part 1")) == 1
    start_ns, end_ns = span(rows.snapshot)
    assert (unended.kind, unended.time_ns + unended.duration_ns) == (
        "unfinished", pytest.approx(end_ns - start_ns, abs=50e6))
    cut_ns = start_ns + 150_000_000
    stacks = history.folded("--since", stamp(cut_ns), "--thread", workload.pid)
    assert stacks.total * PERIOD_NS == pytest.approx(end_ns - cut_ns, rel=0.05)
    workload.finish()


def test_a_stall_that_outlasts_a_window_is_one(sandbox):
    history, workload = keep(sandbox, "annotated", "loop", window="100ms")
    history.wait_for_windows("app", 2)
    for _ in range(2):
        workload.step("done")
        history.wait_for_windows("app", 2)
    stalls = Annotations(history.snapshot()).markers(kind="stall")
    assert [stall.name for stall in stalls] == ["stall", "stall"]
    # What lies before a window's end is lost if it was too short to be a stall by then.
    assert stalls[1].duration_ns == pytest.approx(workload.measured["turn_ns"] - 25e6, abs=45e6)
