"""profd.h, from the calls in a program to the tables of its snapshot."""

import collections
import os
import shutil
import signal
import time

import pytest

from harness import procfs
from harness.annotations import Annotations
from harness.history import History, private_copy
from harness.sandbox import ROOT
from harness.tolerance import assert_share, needs_real_speed
from harness.users import ALICE, as_user

MS = 1_000_000
STORY = ["first", "request", "part 0", "part 1", "part 2", "deep", "deep", "deep", "never ended",
         "last"]
LONG_NAME = "a thread whose name is longer than the kernel's"


@pytest.fixture(params=["signal", "bpf"])
def engine(request):
    """A sandbox, whose `options` choose the engine."""
    box = request.getfixturevalue("restricted" if request.param == "signal" else "bpf")
    box.options = ("--engine", request.param)
    return box


def read(box, *selection):
    return Annotations(box.snapshot(*selection))


def run(box, *command, options=(), **keywords):
    box.profd("run", "-o", "run.msgpack", *options, "--", *command, **keywords)
    return Annotations(box.saved_snapshot("run.msgpack"))


def is_attached(workload):
    workload.step("done")
    return workload.measured["attached"] == 1


def check_story(found):
    assert found.names() == STORY
    request, *parts = found.markers(kind="interval")
    for part in parts:
        assert request.time_ns <= part.time_ns
        assert 30 * MS <= part.duration_ns <= request.time_ns + request.duration_ns - part.time_ns
    assert [marker.name for marker in found.markers(kind="unfinished")] == ["never ended"]
    in_main, in_thread, in_coroutine = found.markers(name="deep")
    assert in_main.stack[:101] == ["descend"] * 101 and "main" in in_main.stack
    assert in_thread.stack[:1001] == ["descend"] * 1001
    assert "[truncated]" not in in_main.stack + in_thread.stack
    assert in_thread.thread["name"] == LONG_NAME and in_thread.thread != in_main.thread
    assert in_coroutine.stack[:4] == ["descend"] * 4
    assert found.snapshot["processes"]["name"] == ["storyteller"]
    assert "profd.h" not in found.notes and "missing" not in found.notes


def test_markers_line_up_with_samples(engine):
    workload = engine.workload("annotated", "story")
    engine.profd("attach", workload.pid, *engine.options)
    workload.step("done")
    found = read(engine)
    check_story(found)
    parts = found.markers(kind="interval")[1:]
    seen = collections.Counter()
    for sample in found.samples():
        inside = any(0 <= sample.time_ns - part.time_ns <= part.duration_ns for part in parts)
        for function in {"parse", "render"} & set(sample.stack):
            assert inside == (function == "parse"), "not even a period apart"
            seen[function] += 1
    assert seen["parse"] and seen["render"]
    assert len(found.rows("threads")) - found.snapshot["threads"]["tid"].count(0) == 2
    workload.finish()


def test_run_has_the_first_marker_and_the_last(engine):
    check_story(run(engine, engine.program("annotated"), "story", "once", options=engine.options))


@pytest.mark.parametrize("build", ["annotated-static", "annotated-musl", "stripped"])
def test_other_builds(sandbox, build):
    program = sandbox.program(build)
    if build == "stripped":
        program = sandbox.directory / build
        sandbox.run("strip", "-o", program, sandbox.program("annotated"))
    workload = sandbox.converse(program, "story")
    sandbox.profd("attach", workload.pid)
    workload.step("done")
    workload.finish()
    found = read(sandbox)
    assert found.names() == STORY
    assert len(found.markers(name="deep")[1].stack) > 1001


def test_labels_are_exact(engine):
    workload = engine.workload("annotated", "labels")
    engine.profd("attach", workload.pid, *engine.options)
    workload.run_for(1)
    engine.profctl("stop")
    workload.finish()
    found = read(engine)
    counts = collections.Counter()
    for sample in found.samples():
        if sample.thread["name"] == "named before":
            assert sample.labels == {"tenant": "early"}
            counts["early"] += 1
        for endpoint in ("login", "search"):
            if f"serve_{endpoint}" in sample.stack and (sample.labels or
                                                        "lack their labels" not in found.notes):
                assert sample.labels == {"tenant": "acme", "endpoint": f"/{endpoint}"}
                counts[endpoint] += 1
    assert counts["early"] > 20 and counts["login"] + counts["search"] > 20
    assert_share(counts["login"], counts["login"] + counts["search"], 0.75)
    labelled = sum(sample.periods for sample in found.samples() if sample.labels)
    assert sum(found.snapshot["portions"]["time_ns"]) == labelled * found.period_ns


def test_waits_have_labels(box):
    workload = box.workload("annotated", "labels")
    box.profd("attach", workload.pid, "--mode", "wall")
    workload.run_for(0.4)
    found = read(box)
    blocked = [(found.stack(row["node"]), found.labels(row["labels"]))
               for row in found.rows("waits") if row["state"] == "blocked"]
    awaiting = [labels for stack, labels in blocked if "nap_labelled" in stack]
    assert awaiting and all(labels == {"phase": "nap"} for labels in awaiting), blocked
    assert all(sample.labels.get("endpoint") == "/login"
               for sample in found.samples() if "serve_login" in sample.stack)


def take_turn(workload):
    workload.step("done")
    return workload.measured["turn_ns"]


def test_stalls(engine):
    workload = engine.workload("annotated", "loop")
    engine.profd("attach", workload.pid, *engine.options)
    computing_ns, waiting_ns = take_turn(workload), take_turn(workload)
    time.sleep(0.5)
    take_turn(workload)
    take_turn(workload)
    workload.run_for(0.2)
    found = read(engine)
    stalls = [stall for stall in found.markers(kind="stall") if stall.duration_ns > 100 * MS]
    assert [stall.name for stall in stalls] == ["stall", "stall", "ongoing stall"]
    for stall, turn_ns, function in zip(stalls, (computing_ns, waiting_ns), ("compact",
                                                                             "wait_for_disk")):
        assert turn_ns <= stall.duration_ns < turn_ns + 100 * MS
        assert function in stall.stack and "main" in stall.stack
    assert "spin_while_undisturbed" in stalls[2].stack
    assert (stalls[0].thread["name"], stalls[0].thread["heartbeat_count"]) == ("loop", 4)
    workload.finish()


def test_a_loop_that_does_not_say_when_it_is_idle(sandbox):
    workload = sandbox.workload("annotated", "loop", 0)
    sandbox.profd("attach", workload.pid)
    turn_ns = take_turn(workload)
    time.sleep(0.6)
    take_turn(workload)
    time.sleep(0.3)
    stalls = read(sandbox).markers(kind="stall")
    assert len(stalls) == 1 and "compact" in stalls[0].stack
    assert 30 * MS < stalls[0].duration_ns < turn_ns + 50 * MS


def test_a_hang_that_began_before_the_attach(sandbox):
    workload = sandbox.workload("annotated", "loop")
    for _ in range(4):
        take_turn(workload)
    sandbox.attach(workload)
    workload.run_for(0.1)
    workload.process.kill()
    workload.process.wait()
    (stall,) = read(sandbox).markers(kind="stall")
    assert stall.duration_ns > 50 * MS and "spin_while_undisturbed" in stall.stack


@needs_real_speed("the program does not outrun profd")
def test_abuse_is_bounded_and_counted(sandbox):
    workload = sandbox.workload("annotated", "abuse")
    sandbox.profd("attach", workload.pid)
    workload.step("done")
    workload.finish()
    snapshot = sandbox.snapshot()
    names = collections.Counter(snapshot["markers"]["name"])
    assert sum(names.values()) < 600_000
    assert len(names) <= 32769
    assert max(len(text.encode()) for text in [*names, *snapshot["labels"]["value"]]) <= 248
    report = " ".join(sandbox.profctl("report").stdout.split())
    for words in ("too long, and were cut", "1 calls of profd_end had no interval",
                  "1 calls of profd_label_pop had no label", "pushed on top of 8 others",
                  "left unfinished under 64 others", "too many names", "markers were dropped",
                  "signal handler"):
        assert words in report
    assert "overwritten" not in report


def test_children_that_end_at_once(engine):
    found = run(engine, engine.program("annotated"), "family", "once", options=engine.options)
    assert found.names() == ["parent", "child", "child", "child", "brief", "parent"]
    for marker in found.markers()[1:-1]:
        assert "main" in marker.stack and marker.stack[-1] == "_start"
    pids = [marker.thread["tid"] for marker in found.markers()]
    assert len(set(pids)) == 4 and pids[3] == pids[4] and pids[0] == pids[5]
    assert sorted(found.snapshot["processes"]["pid"]) == sorted(set(pids))


@pytest.mark.parametrize("children", [False, True])
def test_children_of_an_attached_process(sandbox, children):
    workload = sandbox.workload("annotated", "family")
    sandbox.profd("attach", workload.pid, *["--children"] * children)
    workload.step("done")
    assert read(sandbox).names().count("child") == 3 * children
    workload.finish()


def test_a_program_is_found_again_after_exec(sandbox):
    workload = sandbox.converse("sh", "-c", 'echo ready; read line; exec "$0" count',
                                sandbox.program("annotated"))
    sandbox.profd("attach", workload.pid)
    workload.step("ready")
    procfs.wait_until(lambda: is_attached(workload), "the new program to be found")
    workload.step("done")
    found = read(sandbox)
    assert found.names() and "first markers and labels of annotated may be missing" in found.notes


def test_threads_that_come_and_go_while_profd_does(box):
    workload = box.workload("annotated", "throng")
    for cycle in range(6):
        daemon = box.serve()
        box.profd("attach", workload.pid)
        workload.run_for(0.05)
        if cycle % 2:
            found = read(box)
            intervals = found.markers(kind="interval")
            assert intervals and "overwritten" not in found.notes
            assert all(marker.name == marker.thread["name"] == str(marker.thread["tid"])
                       for marker in intervals)
            assert all(sample.labels["tid"] == str(sample.thread["tid"])
                       for sample in found.samples() if sample.labels)
            box.profctl("shutdown")
        else:
            daemon.kill()
        daemon.wait()
    workload.finish()


def test_detach_and_attach_again(box):
    workload = box.workload("annotated", "count")
    descriptors = set(os.listdir(f"/proc/{workload.pid}/fd"))
    sizes = set()
    for cycle in range(4):
        assert not is_attached(workload)
        box.profd("attach", workload.pid)
        assert is_attached(workload)
        assert read(box).names() == [f"step {2 * cycle + 1}"]
        box.profctl("detach")
        sizes.add(procfs.read(workload.pid, "maps").count("profd-markers"))
        assert set(os.listdir(f"/proc/{workload.pid}/fd")) == descriptors
    assert len(sizes) == 1
    workload.finish()


def test_profd_is_killed(box):
    workload = box.workload("annotated", "count")
    daemon = box.serve()
    box.profd("attach", workload.pid)
    assert is_attached(workload)
    daemon.send_signal(signal.SIGKILL)
    daemon.wait()
    workload.step("done")
    box.profd("attach", workload.pid)
    workload.step("done")
    assert read(box).names() == ["step 2"]
    workload.finish()


def test_a_second_profd_takes_nothing_away(bpf):
    workload = bpf.workload("annotated", "count")
    bpf.profd("attach", workload.pid, "--engine", "bpf")
    second = bpf.profd("attach", workload.pid, "--engine", "bpf", "-d", "50ms", "-o", "other")
    assert "another recording has them" in " ".join(second.stderr.split())
    workload.step("done")
    assert read(bpf).names() == ["step 0"]


def test_a_service_lends_the_markers_to_a_user(bpf):
    history, program = History(bpf), private_copy(bpf, "annotated")
    workload = bpf.converse(program, "count")
    history.configure({"app": f"executable = {program}\nengine = bpf"})
    history.start()
    procfs.wait_until(lambda: is_attached(workload), "the service to attach")
    bpf.profd("attach", workload.pid, "--engine", "bpf")
    workload.step("done")
    (lent,) = read(bpf).names()
    bpf.profctl("detach")

    def is_back():
        workload.step("done")
        names = Annotations(history.snapshot()).names()
        return any(int(name.split()[1]) > int(lent.split()[1]) for name in names)
    history.wait_for_windows("app", 1)
    procfs.wait_until(is_back, "the service to have the markers again")


def test_labels_and_names_outlast_a_window(sandbox):
    history, program = History(sandbox), private_copy(sandbox, "annotated")
    workload = sandbox.converse(program, "labels")
    history.configure({"app": f"executable = {program}\nrate = 250"})
    history.start()

    def labelled_windows():
        windows = [Annotations(window) for window in history.windows("app")]
        return [found for found in windows
                if any(found.labels(row["labels"]) == {"tenant": "early"}
                       for row in found.rows("portions"))]
    procfs.wait_until(lambda: len(labelled_windows()) >= 3, "windows with the label")
    history.stop()
    workload.finish()
    assert all("named before" in found.snapshot["threads"]["name"] for found in labelled_windows())
    stacks = sandbox.profctl("dump", "--history", history.directory, "--format", "folded",
                             "--label", "tenant=early").stdout
    assert "stay_labelled" in stacks and "serve_login" not in stacks


def test_plugins_come_and_go(sandbox):
    plugins = [shutil.copy(sandbox.program("libannotated.so"), sandbox.directory / name)
               for name in ("first.so", "second.so")]
    workload = sandbox.workload("annotated_host", *plugins, "slowly")
    sandbox.profd("attach", workload.pid)

    def is_heard():
        workload.step("done")
        return read(sandbox).markers(name="across modules", kind="interval")
    procfs.wait_until(is_heard, "a plugin to be found")
    for _ in range(5):
        workload.step("done")
    found = read(sandbox)
    assert len(found.markers(name="across modules", kind="interval")) >= 6
    assert found.markers(name="in plugin")[-1].stack[:3] == ["plugin_enter", "call", "use_plugins"]
    assert {"plugin": "yes"} in [sample.labels for sample in found.samples()]
    workload.finish()

    workload = sandbox.workload("annotated_host", *plugins)
    sizes = []
    for _ in range(100):
        workload.step("done")
        sizes.append(procfs.size_bytes(workload.pid, "VmSize"))
    assert sizes[-1] == sizes[10]


@pytest.mark.parametrize("prefix", [
    as_user(ALICE),
    ("unshare", "--pid", "--fork", "--mount-proc", "--time", "--monotonic", "-3"),
], ids=["user", "namespaces"])
def test_where_profd_is_out_of_reach(machine, prefix):
    box = machine.sandbox
    machine.require(*prefix)
    program = shutil.copy(box.program("annotated"), box.directory)
    for mode in ("story", "labels"):
        workload = box.converse(*prefix, program, mode)
        pid = (procfs.children(workload.pid) or [workload.pid])[0]
        box.profd("attach", pid)
        if mode == "story":
            workload.step("done")
            found = read(box, "--pid", pid)
            assert found.names() == STORY and found.markers()[0].thread["tid"] == pid
            assert 0 < found.markers()[-1].time_ns <= found.snapshot["recording"]["duration_ns"]
        else:
            procfs.wait_for_cpu(pid, 0.4)
            labels = [sample.labels for sample in read(box, "--pid", pid).samples()]
            assert {"tenant": "early"} in labels
            assert {"tenant": "acme", "endpoint": "/login"} in labels
        assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
        workload.finish()


@pytest.mark.parametrize("forbidden", ["mount", "readlinkat"])
def test_seccomp(bpf, forbidden):
    workload = bpf.workload("annotated", "filtered", env={"FORBIDDEN": forbidden})
    bpf.profd("attach", workload.pid, "--engine", "bpf")
    if forbidden == "mount":
        procfs.wait_until(lambda: is_attached(workload), "the filter to be read")
        workload.step("done")
        assert read(bpf).names()
    else:
        procfs.wait_until(lambda: "filter forbids readlinkat" in bpf.notes(), "the refusal")
        assert not is_attached(workload)
    workload.finish()


def test_profctl_mark(sandbox):
    workload = sandbox.workload("annotated", "count")
    sandbox.profd("attach", workload.pid)
    workload.step("done")
    assert sandbox.profctl("mark", "load test ✓").stdout == ""
    workload.step("done")
    found = read(sandbox)
    assert found.names() == ["step 0", "load test ✓", "step 1"]
    assert found.markers()[1].thread is None
    for name in ("", "x" * 249, "\udcff"):
        refusal = sandbox.profctl("mark", name, check=False)
        assert refusal.returncode == 2 and "1 to 248 bytes" in refusal.stderr
    sandbox.profctl("stop")
    refusal = sandbox.profctl("mark", "late", check=False)
    assert refusal.returncode == 1 and "profctl start" in refusal.stderr


C_USE = """#include <profd.h>
void other(void);
int main(void) {
    profd_name_process("p"); profd_name_thread("t"); profd_heartbeat(); profd_begin("outer");
    profd_label_push("k", "v"); other(); profd_mark_with_stack("stack"); profd_label_pop();
    profd_idle(); return 0;
}
"""
CXX_USE = """#include <profd.h>
extern "C" void other() {
    { profd::Interval scope("scope"); profd::Label label("a", "b"); profd_mark("inner"); }
    profd_end();
}
"""


@pytest.mark.parametrize("c, cxx, flags", [
    ("gcc", "g++", "-O2 -flto"), ("clang", "clang++", "-O0"),
    ("gcc", "g++", "-O1 -fsanitize=address,undefined"), ("gcc", "g++", "-DPROFD_DISABLE")])
def test_the_header_in_strict_builds(sandbox, c, cxx, flags):
    """Without its pragma, so that its own warnings show too."""
    header = (ROOT / "include/profd.h").read_text().replace("#pragma GCC system_header", "")
    for name, text in (("profd.h", header), ("a.c", C_USE), ("b.cc", CXX_USE)):
        (sandbox.directory / name).write_text(text)
    strict = ("-I.", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", *flags.split())
    sandbox.run(c, "-std=c99", *strict, "-c", "a.c")
    sandbox.run(cxx, "-std=c++11", *strict, "a.o", "b.cc")
    found = run(sandbox, "./a.out", env={"ASAN_OPTIONS": "detect_leaks=0"})
    names = [name for name in found.names() if name != "stall"]  # the turn, on a slow machine
    assert names == ([] if "DISABLE" in flags else ["outer", "scope", "inner", "stack"])
    assert not found.markers(kind="unfinished")
