"""The views and the tree operations, on profiles whose contents are known."""

import os
import re
from collections import Counter

import pytest

from harness import procfs, profiles
from harness.folded import Folded
from harness.profiles import PERIOD_NS, Builder, costs_of, flat, report
from harness.terminal import assert_fits, on_terminal

VIEWS = ["summary", "tree", "callers", "flat", "sample", "lines", "threads", "timeline"]


@pytest.fixture
def server(sandbox):
    return profiles.server().save(sandbox.directory / "a profile's.msgpack")


def folded(sandbox, path, *options):
    return Folded(sandbox.profctl("convert", path, "--format", "folded", *options).stdout).stacks


def test_the_summary_fits_a_screen_and_its_next_command_runs(sandbox, server):
    status, text = on_terminal(sandbox, 80, "report", server.name, NO_COLOR="1")
    assert status == 0 and len(text.splitlines()) <= 24 and "\x1b" not in text
    for fact in ["server (pid 100) and 1 more process", "10.00 s from", "signal (SIGPROF)",
                 "250 Hz achieved", "4.00 s, 0.40 cores", "96.4% sampled", "99.0% whole",
                 "100.0% named", "64.0% main (100)", "56.0%  scan", "60.0%  serve",
                 "30.0%  main > serve > parse > scan"]:
        assert fact in text
    command = re.search(r"Next +(.*)", text)[1].strip()
    path = f"{sandbox.program('profctl').parent}:/bin"
    assert "compress" in sandbox.run("/bin/sh", "-c", command, env={"PATH": path}).stdout


@pytest.mark.parametrize("periods, children_s, expected", [
    (2000, 0, None), (20, 0, "mostly idle"), (0, 0, "mostly idle"), (20, 9, "--children"),
    (2000, 1, None)])
def test_the_summary_says_why_there_is_little_to_see(sandbox, periods, children_s, expected):
    path = Builder(children_ns=children_s * 10**9).add(["main"], periods).save(
        sandbox.directory / "p")
    text = sandbox.profctl("report", path).stdout
    assert [hint for hint in ("mostly idle", "--children") if hint in text] == \
        ([expected] if expected else [])


def test_a_target_that_gets_no_cpu_is_not_called_idle(box):
    # In one session, since the scheduler may weigh sessions alike whatever their priorities.
    rival = box.spawn("taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c",
                      'nice -n 12 "$0" sh -c "$1" & eval "$1"', box.program("launch"),
                      "while :; do :; done")
    pid, = procfs.wait_until(lambda: procfs.children(rival.pid), "the target")
    procfs.wait_for_cpu(pid, 0.02)
    text = box.profd("attach", pid, "-d", "2s").stderr
    assert "starved" in text and "mostly idle" not in text


def test_the_summary_of_an_idle_parent_leads_to_its_children(sandbox):
    path = Builder(children_ns=9 * 10**9).add(["[unsampled]"], 1).save(sandbox.directory / "p")
    text = sandbox.profctl("report", path).stdout
    assert "No samples." in text and "Function" not in text
    assert "Next      profd attach 100 --children" in text


@pytest.mark.parametrize("cycle", [["fib"], ["eval", "apply"]])
def test_the_depths_of_a_recursion_are_one_hottest_path(sandbox, cycle):
    builder = Builder().add(["main", "parse"], 30).add(["main", cycle[0], "log"], 10)
    for depth in range(1, 21):
        builder.add(["main", *cycle * depth], 40 + depth)
    builder.add(["main", *cycle * 3, cycle[0], "log"], 10)
    path = builder.save(sandbox.directory / "p")
    rows = [(row["stack"], row["self"] // profiles.PERIOD_NS, row["path_count"])
            for row in profiles.report(sandbox, path, "summary")["hottest_paths"]]
    assert rows[:2] == [(["main", *cycle * 20], 1010, 20), (["main", "parse"], 30, 1)]
    assert rows[2][0][-1] == "log"
    lines = sandbox.profctl("report", path).stdout.partition("Hottest paths\n")[2].splitlines()
    assert re.fullmatch(r" 95.3% .*(fib \(x20\)|apply), and 19 like it", lines[0])
    assert lines[1].endswith("main > parse")


def test_the_summary_shows_the_code_that_calls_a_standard_library(sandbox):
    stack = ["main", "std::rt::lang_start", "app::main", "app::dedup",
             "core::slice::<impl [T]>::contains",
             "<T as core::slice::cmp::SliceContains>::slice_contains",
             "<core::slice::iter::Iter as core::iter::traits::iterator::Iterator>::any",
             "<core::slice::iter::Iter as core::iter::traits::iterator::Iterator>::next"]
    path = Builder().add(stack, 2000).save(sandbox.directory / "p")
    assert "app::dedup > contains > ... > next\n" in sandbox.profctl("report", path).stdout
    summary = report(sandbox, path, "summary")
    assert {row["name"] for row in summary["top_total"]} == {"app::dedup", stack[-1]}
    assert summary["hottest_paths"][0]["stack"] == stack


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_has_the_ledger(sandbox, server, view):
    text = sandbox.profctl("report", server, "--view", view).stdout
    assert "3.86 s sampled of 4.00 s" in text and "144 ms unsampled (3.6%): for a test" in text
    assert "40.0 ms truncated" in text and "\x1b" not in text
    ledger = report(sandbox, server, view)["ledger"]
    assert ledger["sampled_ns"] + ledger["unsampled_ns"] == ledger["kernel_ns"] == 4 * 10**9


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("columns", [40, 72])
def test_every_view_fits_the_terminal_and_keeps_names_text(sandbox, view, columns):
    builder = profiles.hostile()
    for depth in range(1, 60):
        builder.add(["very_long_name_" * 20] * depth + ["leaf"], 5)
    builder.save(sandbox.directory / "p")
    assert_fits(sandbox, columns, "report", "p", "--view", view)
    assert report(sandbox, "p", view)["view"] == view


def test_inlined_functions_are_frames_and_recursion_counts_once(sandbox, server):
    costs = flat(sandbox, server)
    assert (costs["parse"], costs["scan"], costs["eval"]) == ((100, 400), (560, 560), (200, 200))


@pytest.mark.parametrize("view", ["tree", "callers"])
def test_trees_hold_every_path(sandbox, view):
    stacks = profiles.random_stacks(1)
    path = profiles.save_folded(sandbox.directory / "p", stacks)
    expected, found, names = Counter(), {}, []
    for stack, count in stacks.items():
        for depth in range(len(stack)):
            expected[(stack if view == "tree" else stack[::-1])[:depth + 1]] += count
    for row in report(sandbox, path, view)["nodes"]:
        names[row["depth"]:] = [row["name"]]
        found[tuple(names)] = row["total"]
    assert found == expected


def test_the_sample_view_has_its_three_parts(sandbox, server):
    text = sandbox.profctl("report", server, "--view", "sample").stdout
    graph, totals, tops = re.split(r"Total number in stack.*|Top of stack.*", text)
    assert re.search(r"  640 Thread main \(100\)\n    604 main .*\n      600 serve", graph)
    assert " 200  eval" in totals and " 4  log" in totals
    assert " 560  scan" in tops and "log" not in tops


def test_the_lines_view_shows_the_source(sandbox, server):
    (sandbox.directory / "src").mkdir()
    (sandbox.directory / "src/work.c").write_text("one\r\ntwo\r\nthree\r\n\tscan(\x1b);\r\n")
    text = sandbox.profctl("report", server, "--view", "lines", "--source-dir", "src").stdout
    assert re.search(r"56.0%.* work.c:4  scan\n +scan\(\?\);\n", text)


def test_full_names_tell_overloads_apart(sandbox):
    builder = Builder().add(["a"], 1).add(["b"], 2)
    builder.tables["functions"].update(name=["f", "f"], system_name=["_Z1fi", "_Z1fd"])
    path = builder.save(sandbox.directory / "p")
    assert flat(sandbox, path) == {"f": (3, 3)}
    assert flat(sandbox, path, "--full-names") == {"f(int)": (1, 1), "f(double)": (2, 2)}
    assert set(flat(sandbox, path, "--full-names", "--focus", "f")) == {"f(int)", "f(double)"}
    assert set(flat(sandbox, path, "--full-names", "--focus", "f(int)")) == {"f(int)"}


@pytest.mark.parametrize("options, total, kernel", [
    ("--thread worker", 260, 260), ("--thread 101 --thread ch*", 360, 360),
    ("--pid 200", 100, 100), ("--process 100 --thread main", 640, 640),
    ("--focus scan", 560, 1000), ("--focus scan --focus ser*", 300, 1000),
    ("--focus [unsampled]", 36, 1000), ("--exclude main", 1000, 1000),
    ("--until +1s", 250, 1000), ("--since 3s", 114, 1000), ("--since 1h", 964, 1000),
    ("--since 22:13:25 --until 22:13:26.5", 450, 1000),
    ("--since 2023-11-14T23:13:28+01:00 --thread main", 4, 640)])
def test_selection_recomputes_the_total_and_keeps_the_ledger(sandbox, server, options, total,
                                                             kernel):
    sandbox.env["TZ"] = "UTC"
    sandbox.profctl("convert", server, "-o", "narrow.msgpack", *options.split())
    for result in report(sandbox, server, "flat", *options.split()), \
            report(sandbox, "narrow.msgpack", "flat"):
        ledger = result["ledger"]
        assert result["total"] == total * PERIOD_NS
        assert sum(row["self_percent"] for row in result["functions"]) == pytest.approx(100)
        assert ledger["sampled_ns"] + ledger["unsampled_ns"] == kernel * PERIOD_NS
        assert ledger["kernel_ns"] == kernel * PERIOD_NS


def test_exclude_charges_the_caller_also_of_inlined_code(sandbox, server):
    stacks = folded(sandbox, server, "--exclude", "scan", "--exclude", "start", "--by-thread")
    assert stacks["main (100)", "main", "serve", "parse"] == 400
    assert stacks["worker (101)", "[excluded]"] == 250


@pytest.mark.parametrize("options, status, message", [
    ("--focus pars", 1, "did you mean 'parse'"), ("--exclude SERVE", 1, "did you mean 'serve'"),
    ("--thread nobody", 1, "no thread matches"), ("--since +11s", 1, "+0.000s to +10.000s"),
    ("--since 1s --until 2s", 1, "empty"), ("--metric wall", 1, "--mode wall"),
    ("--since soon", 2, "not a time"), ("--view pie", 2, "summary, tree")])
def test_a_selection_of_nothing_is_an_error(sandbox, server, options, status, message):
    result = sandbox.profctl("report", server, *options.split(), check=False)
    assert (result.returncode, result.stdout) == (status, "") and message in result.stderr


def test_time_that_has_left_the_ring_is_refused(sandbox):
    path = Builder().add(["old"], 100).add(["new"], 100, at_s=6).save(sandbox.directory / "p")
    assert list(flat(sandbox, path, "--since", "+6s")) == ["new"]
    assert "+6.000s to +10.000s" in sandbox.profctl("report", path, "--since", "5s",
                                                    check=False).stderr


def test_a_very_deep_tree_overflows_no_stack(sandbox):
    stacks = {tuple(f"f{depth % 7}" for depth in range(100_000)): 5}
    path = profiles.save_folded(sandbox.directory / "p", stacks)
    small_stack = ("/bin/sh", "-c", 'ulimit -s 512; exec "$@" > out', "-",
                   sandbox.program("profctl"))
    for view in VIEWS:
        sandbox.run(*small_stack, "report", path, "--view", view, "--focus", "f3")
    for name in "msgpack pprof gecko speedscope html svg folded".split():
        sandbox.run(*small_stack, "convert", path, "--format", name)
    assert flat(sandbox, "out", step=1) == costs_of(stacks)


def test_binary_is_never_written_to_a_terminal(sandbox, server):
    status, text = on_terminal(sandbox, 80, "convert", server)
    assert status == 1 and "-o FILE" in text


def test_the_daemon_and_its_file_give_the_same_reports(sandbox):
    workload = sandbox.workload("shares", 2)
    sandbox.profd("attach", workload.pid)
    workload.run_for(0.6)
    sandbox.profctl("stop")
    workload.finish()
    sandbox.profctl("dump", "-o", "out.msgpack")
    for view in VIEWS[1:]:
        options = ("--view", view, "--focus", "sixty")
        assert sandbox.profctl("report", *options).stdout == \
            sandbox.profctl("report", "out.msgpack", *options).stdout
    hottest = report(sandbox, "out.msgpack", "lines")["lines"][0]
    assert hottest["line"] > 0 and hottest["file"].endswith(("workload.h", "shares.c"))
    assert 0 < report(sandbox, "out.msgpack", "flat", "--since", "100ms")["total"] < \
        report(sandbox, "out.msgpack", "flat")["total"]


def test_the_next_command_suits_the_saved_format(sandbox):
    summary = sandbox.profd("run", "-o", "a.html", "--", "true").stderr
    assert "Next      xdg-open a.html\n" in summary


def test_recursion_does_not_crowd_the_callers_out_of_a_hot_path(sandbox):
    path = profiles.Builder().add(["main", "solve", *["fib"] * 40], 9).save(sandbox.directory / "a")
    assert "main > solve > fib (x40)\n" in sandbox.profctl("report", path).stdout
