"""The timeline view and the summary's lines on time: on known profiles, then on real programs."""

import re
import subprocess
import time
from collections import Counter

import pytest

from harness import procfs, stories
from harness.consumers import firefox_profiler
from harness.profiles import PERIOD_NS, flat, report
from harness.services import Redis
from harness.stories import MIB, Story, ns
from harness.terminal import assert_fits, on_terminal


@pytest.fixture
def loop(sandbox):
    sandbox.env["TZ"] = "<+0530>-5:30"
    return stories.event_loop().save(sandbox.directory / "p")


def text_of(sandbox, path, *options):
    return sandbox.profctl("report", path, "--view", "timeline", *options).stdout


def test_a_burst_has_its_time_thread_function_and_the_words_that_zoom_in(sandbox, loop):
    burst, = report(sandbox, loop, "timeline")["bursts"]
    assert {"name": "compact", "thread": "loop", "tid": 100, "time_ns": ns(4),
            "duration_ns": ns(0.32), "since": "2023-11-15T03:43:24.000+0530",
            "stack": ["main", "serve", "compact"]}.items() <= burst.items()
    text = text_of(sandbox, loop)
    assert "320 ms    compact at 03:43:24.000, in loop (100)" in text
    for words in re.search(r"--since.*", text)[0].split(), \
            ["--since", burst["since"], "--until", burst["until"]]:
        assert flat(sandbox, loop, *words, "--thread", "loop") == \
            {"main": (0, 80), "serve": (0, 80), "compact": (80, 80)}


def test_activity_adds_up_and_follows_the_clock(sandbox, loop):
    steps = report(sandbox, loop, "timeline")["activity"]
    assert sum(step["duration_ns"] for step in steps) == ns(10)
    assert [sum(step[state] for step in steps) for state in ("running", "runnable", "blocked")] == \
        [ns(5.74), ns(1), ns(17.26)]
    assert re.search(r"03:43:23.000 +0.24 #+ +1.00 +1.76 +138 MiB +92.0 MiB\n",
                     text_of(sandbox, loop))
    steps = report(sandbox, loop, "timeline", "--since", "+3.2s", "--until", "+3.7s")["activity"]
    assert steps[0]["time_ns"] == ns(3.2) and sum(step["runnable"] for step in steps) == ns(0.5)
    assert {step["rss_bytes"] for step in steps} == {138 * MIB}


def test_markers_stalls_labels_and_memory_are_totalled(sandbox, loop):
    result = report(sandbox, loop, "timeline")
    markers = {row["name"]: row for row in result["markers"]}
    assert {name: (row["count"], row["total_ns"], row["longest"]["duration_ns"])
            for name, row in markers.items()} == \
        {"request": (122, ns(2.74), ns(0.32)), "decode": (121, ns(0.968), ns(0.008)),
         "upload": (1, ns(0.25), ns(0.25)), "flush": (3, 0, 0), "deploy": (1, 0, 0)}
    assert markers["flush"]["backtraces"] == [
        {"count": 2, "stack": ["start", "spill", "write_out"]},
        {"count": 1, "stack": ["start", "finish", "write_out"]}]
    assert markers["upload"]["unfinished_count"] == 1
    assert markers["deploy"]["longest"]["thread"] is None
    thread, = result["responsiveness"]
    assert (thread["tid"], thread["heartbeat_count"], thread["stalls"][0]["stack"][-1]) == \
        (100, 122, "compact")
    assert [(row["value"], row["total"]) for row in result["labels"]] == \
        [("a", ns(2.74)), ("/search", ns(1.94)), ("/login", ns(0.8))]
    assert result["memory"]["rss"] == {"peak_bytes": 196 * MIB, "growth_bytes": 88 * MIB}
    assert re.search(r"122 +2.74 s +320 ms +03:43:24.000 +request\n", text_of(sandbox, loop))


def test_the_summary_has_a_line_for_each_and_still_fits_a_screen(sandbox, loop):
    status, text = on_terminal(sandbox, 80, "report", loop.name, NO_COLOR="1")
    assert status == 0 and len(text.splitlines()) <= 24
    for line in ["States    23.9% running, 4.2% runnable, 71.9% blocked",
                 "Labels    11.4% tenant=a, 8.1% endpoint=/search, 3.3% endpoint=/login",
                 "Bursts    320 ms in compact at 03:43:24.000",
                 "Stalls    320 ms in compact at 03:43:24.000",
                 "Memory    RSS grew by 88.0 MiB, and was at most 196 MiB",
                 "Next      profctl report p --view timeline"]:
        assert line in text.splitlines()


def test_the_summary_is_silent_about_a_steady_run(sandbox):
    story = Story()
    story.run(["main"], 0, 2500)
    story.memory(0, 900 * MIB, MIB)
    story.memory(9, 930 * MIB, MIB)
    path = story.save(sandbox.directory / "p")
    assert not re.search("States|Labels|Bursts|Stalls|Memory",
                         sandbox.profctl("report", path).stdout)
    assert "No bursts." in text_of(sandbox, path)


def test_the_threads_view_has_states_and_lives(sandbox, loop):
    for metric in "wall", "cpu":
        text = sandbox.profctl("report", loop, "--view", "threads", "--metric", metric).stdout
        assert re.search(r"75.0% +25.0% +0.0% .* worker  from 03:43:22.000 until 03:43:26.0", text)
        assert re.search(r"27.4% +0.0% +72.6% .* loop\n", text)


def test_the_summary_shows_what_the_working_threads_wait_for(sandbox):
    story = stories.sleepers(30, 10)
    story.run(["start", "save"], 0, 1000, stories.WORKER)
    story.wait(["start", "save", "fsync"], 4, 6, stories.WORKER)
    path = story.save(sandbox.directory / "p")
    text = sandbox.profctl("report", path).stdout
    assert re.search(r"Idle +30 threads, with 93.8% of the time", text) and "in sleep" not in text
    assert "30.0%  [blocked in fsync]" in text
    assert report(sandbox, path, "summary")["idle_thread_count"] == 30
    assert "100%  [blocked in sleep]" in sandbox.profctl(
        "report", path, "--thread", "sleeper").stdout.replace("100.0%", "100%")


def test_one_long_wait_is_a_burst(sandbox):
    story = Story(mode="wall")
    story.run(["main", "serve"], 0, 1000)
    story.wait(["main", "serve", "save", "fsync"], 4, 0.2)
    story.run(["main", "serve"], 4.2, 1450)
    burst, = report(sandbox, story.save(sandbox.directory / "p"), "timeline")["bursts"]
    assert (burst["name"], burst["time_ns"], burst["blocked_ns"]) == ("fsync", ns(4), ns(0.2))


def test_a_burst_under_light_load_is_named_by_its_own_function(sandbox):
    story = Story(mode="wall")
    for turn in range(100):
        story.run(["main", "call", "get"] if turn % 2 else ["main", "read"], turn / 10, 1)
        if turn == 50:
            story.run(["main", "call", "keys"], 5.004, 24)
        else:
            story.wait(["main", "poll"], turn / 10 + 0.004, 0.096)
    burst, = report(sandbox, story.save(sandbox.directory / "p"), "timeline")["bursts"]
    assert (burst["name"], burst["time_ns"], burst["total_ns"]) == ("keys", ns(5.004), ns(0.096))


@pytest.mark.parametrize("roots", [
    ["clone3", "start_thread", "std::sys::backtrace::__rust_begin_short_backtrace"],
    ["_start", "__libc_start_main", "__libc_start_call_main", "main"],
    ["_start", "__libc_start_main", "libc.so.6+0x271d0", "main"],
    ["libc.so.6+0x1098e1", "libc.so.6+0x88ef0", "libstdc++.so.6.0.30+0xd4490"]])
def test_a_burst_is_not_named_for_what_starts_its_thread(sandbox, roots):
    story = Story()
    story.run(["serve"], 0, 2500)
    for turn in range(20):
        story.run([*roots, "optimise"], 4 + turn * 0.02, 4, stories.WORKER)
        story.run([*roots, f"pass{turn}"], 4.016 + turn * 0.02, 1, stories.WORKER)
    burst, = report(sandbox, story.save(sandbox.directory / "p"), "timeline")["bursts"]
    assert burst["name"] == "optimise"


@pytest.mark.parametrize("unknown_s", [0, 2])
def test_a_threads_states_add_up(sandbox, unknown_s):
    story = Story(mode="wall")
    story.run(["main"], 0, 1000)
    story.wait(["main"], 4, 1, state="runnable")
    story.wait(["main"], 5, 5 - unknown_s)
    story.wait(["main"], None, unknown_s, state="unknown")
    text = sandbox.profctl("report", story.save(sandbox.directory / "p"), "--view", "threads")
    titles, row = text.stdout.splitlines()[-2:]
    cells = {title[0]: row[:title.end()].split()[-1] for title in re.finditer(r"\w+", titles)}
    assert [cells.get(state) for state in ("Running", "Runnable", "Blocked", "Unknown")] == \
        ["40.0%", "10.0%", *(("30.0%", "20.0%") if unknown_s else ("50.0%", None))]


def test_work_in_main_itself_is_a_burst(sandbox):
    story = Story()
    story.run(["_start", "main"], 4, 50)
    burst, = report(sandbox, story.save(sandbox.directory / "p"), "timeline")["bursts"]
    assert burst["name"] == "main"


def test_only_what_is_held_is_shown_or_offered(sandbox):
    story = Story(mode="wall", held_since_ns=ns(6.0005))
    story.wait(["main", "poll"], None, 6)
    story.mark("stall", 1, 0.5, stack=["main", "old"], kind="stall")
    story.run(["main", "first"], 6.0005, 50)
    story.run(["main", "serve"], 6.2005, 900)
    path = story.save(sandbox.directory / "p")
    text = text_of(sandbox, path)
    assert "no longer held" in text and "main > old" in text
    words, = re.findall(r"--since.*", text)
    assert flat(sandbox, path, *words.split())["first"] == (50, 50)
    assert report(sandbox, path, "timeline")["activity"][0]["time_ns"] == ns(6.0005)
    refusal = sandbox.profctl("report", path, "--since", "+5s", check=False).stderr
    assert flat(sandbox, path, "--since", re.search(r"from (\S+) to", refusal)[1])


@pytest.mark.parametrize("columns", [40, 64, 80])
@pytest.mark.parametrize("view", ["summary", "timeline", "threads"])
def test_views_of_time_fit_the_terminal_and_keep_names_text(sandbox, view, columns):
    for story in stories.hostile(), stories.event_loop():
        story.save(sandbox.directory / "p")
        assert_fits(sandbox, columns, "report", "p", "--view", view)


def test_one_keys_command_is_found_under_steady_load_and_nothing_else(restricted):
    with Redis() as redis:
        redis.command("eval", "for i = 1, 600000 do redis.call('set', 'k' .. i, i) end", 0)
        redis.sandbox.spawn("redis-benchmark", "-s", redis.address, "-q", "-l", "-c", 20, "-P", 4,
                            "-n", 10**9, "-r", 1000, "-t", "set", stdout=subprocess.DEVNULL)
        procfs.wait_for_cpu(redis.pid, 0.2)
        restricted.profd("attach", redis.pid)
        procfs.wait_for_cpu(redis.pid, 1.5)
        restricted.profctl("dump", "-o", "steady.msgpack")
        before_ns = time.time_ns()
        redis.command("keys", "*absent*")
        after_ns = time.time_ns()
        procfs.wait_for_cpu(redis.pid, 0.5)
        restricted.profctl("dump", "-o", "keys.msgpack")
    assert report(restricted, "steady.msgpack", "timeline")["bursts"] == []
    result = report(restricted, "keys.msgpack", "timeline")
    burst, = result["bursts"]
    start_ns = result["recording"]["start_unix_ns"] + burst["time_ns"]
    assert (burst["name"], burst["tid"]) == ("keysCommand", redis.pid)
    assert before_ns - 10 * PERIOD_NS < start_ns < start_ns + burst["duration_ns"] < after_ns
    assert "in keysCommand at" in restricted.profctl("report", "keys.msgpack").stdout
    zoomed = flat(restricted, "keys.msgpack", "--since", burst["since"], "--until", burst["until"])
    assert zoomed["keysCommand"][1] >= 0.8 * zoomed["main"][1]


def test_a_program_that_repeats_itself_has_no_bursts(sandbox):
    workload = sandbox.workload("shares", 2)
    sandbox.profile(workload, 1.5)
    sandbox.profctl("dump", "-o", "p")
    result = report(sandbox, "p", "timeline")
    assert result["recording"]["sample_count"] > 100 and result["bursts"] == []


def test_a_real_stall_is_reported_with_its_stack(sandbox):
    workload = sandbox.workload("annotated", "loop")
    sandbox.profd("attach", workload.pid)
    workload.step("done")
    turn_ns = int(workload.measured["turn_ns"])

    def stalls():
        sandbox.profctl("dump", "-o", "p")
        return [stall for thread in report(sandbox, "p", "timeline")["responsiveness"]
                for stall in thread["stalls"] if stall["name"] == "stall"]

    procfs.wait_until(stalls, "the stall")
    stall, = stalls()
    assert "compact" in stall["stack"] and stall["duration_ns"] >= turn_ns
    assert "compact" in flat(sandbox, "p", "--since", stall["since"], "--until", stall["until"])
    assert re.search(r"^Stalls ", sandbox.profctl("report").stdout, re.M)


def test_a_real_wall_recording_reaches_the_firefox_profiler(sandbox):
    sandbox.profd("run", "--mode", "wall", "-o", "p", "--", sandbox.program("annotated"), "story",
                  "once")
    sandbox.profctl("convert", "p", "-o", "gecko.json")
    ours = {row["name"]: row["count"] for row in report(sandbox, "p", "timeline")["markers"]}
    with firefox_profiler(sandbox, sandbox.directory / "gecko.json") as ask:
        markers = ask("profile", "markers", "--limit", "999")["markers"]
        counters = {row["name"] for row in ask("counter", "list")["counters"]}
    assert ours["deep"] == 3 and "RSS" in counters
    assert Counter(row["name"] for row in markers if row["category"] == "Marker") == ours
    assert all(row["hasStack"] for row in markers if row["name"] == "deep")
