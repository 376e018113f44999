"""A program with profd.h comes to no harm, whether it is profiled or not."""

import os
import shlex
import shutil

import pytest

from harness import procfs
from harness.annotations import Annotations
from harness.users import ALICE, as_user

PROGRAM = "annotated_sandbox"


def test_unprofiled_calls_make_no_system_call(sandbox):
    sandbox.run(sandbox.program(PROGRAM), "first")


@pytest.mark.parametrize("forbidden", ["madvise", "prctl"])
def test_a_filter_that_is_inherited_at_exec(bpf, forbidden):
    command = (bpf.program(PROGRAM), "exec", forbidden, bpf.program("annotated"), "brief")
    bpf.run(*command)
    bpf.profd("run", "--engine", "bpf", "--", *command)


def test_a_filter_before_the_first_call(bpf):
    bpf.profd("run", "--engine", "bpf", "-o", "run.msgpack", "--", bpf.program(PROGRAM), "first")
    (marker,) = Annotations(bpf.saved_snapshot("run.msgpack")).markers(name="confined")
    assert "call_and_leave" in marker.stack and "main" in marker.stack


def test_a_later_filter_that_forbids_new_rings(bpf):
    workload = bpf.workload(PROGRAM, "mremap")
    bpf.profd("attach", workload.pid, "--engine", "bpf", "--children")
    workload.step("done")
    procfs.wait_until(lambda: "filter forbids mremap" in bpf.notes(), "the filter to be noticed")
    workload.step("done")
    found = Annotations(bpf.snapshot())
    assert found.names() == ["before", "old thread"]
    assert "could not get a buffer" in found.notes
    workload.finish()


def test_a_later_filter_that_is_harmless(bpf):
    workload = bpf.workload(PROGRAM, "mount")
    bpf.profd("attach", workload.pid, "--engine", "bpf", "--children")
    workload.step("done")

    def all_are_heard():
        workload.step("done")
        return {"new thread", "confined"} <= set(Annotations(bpf.snapshot()).names())
    procfs.wait_until(all_are_heard, "the filter to be found safe")
    workload.finish()


def test_a_filter_that_cannot_be_checked_yet(bpf):
    workload = bpf.workload(PROGRAM, "sleep")
    procfs.wait_until(lambda: "poll" in procfs.read(workload.pid, "wchan"), "it to sleep")
    bpf.profd("attach", workload.pid, "--engine", "bpf")
    procfs.wait_until(lambda: "filter cannot be checked until" in bpf.notes(), "the note")
    workload.finish()


def test_a_plugin_with_its_own_libc_leaves_the_programs_keys_alone(sandbox):
    command = sandbox.program("annotated_host"), sandbox.program("libannotated.so")
    sandbox.run(*command)
    sandbox.profd("run", "--", *command)


def test_a_program_that_starts_after_profd_has_gone(sandbox):
    offer = sandbox.profd("run", "--", "printenv", "PROFD_MARKERS_1").stdout.strip()
    assert shlex.quote(offer) == offer, "scripts pass on the output of env"
    workload = sandbox.workload("annotated", "count", env={"PROFD_MARKERS_1": offer})
    assert sorted(os.listdir(f"/proc/{workload.pid}/fd")) == ["0", "1", "2"]
    workload.step("done")
    assert not workload.measured["attached"]
    workload.finish()


def test_a_child_has_the_labels_of_the_thread_that_forked(sandbox):
    workload = sandbox.workload(PROGRAM, "fork")
    (child,) = procfs.children(workload.pid)
    sandbox.profd("attach", child)
    procfs.wait_for_cpu(child, 0.2)
    found = Annotations(sandbox.snapshot())
    assert {sample.labels.get("role") for sample in found.samples()} == {"server"}
    assert set(found.snapshot["threads"]["tid"]) <= {0, child}
    workload.finish()


def run_workers(sandbox, *arguments):
    sandbox.profd("run", "-o", "run.msgpack", "--", sandbox.program("annotated_workers"),
                  *arguments)
    return Annotations(sandbox.saved_snapshot("run.msgpack")).names()


def test_a_worker_reaches_only_its_own_markers(sandbox):
    assert run_workers(sandbox, "pry") == ["worker", "secret"]


@pytest.mark.parametrize("hidden", ["nothing", "file", "folder"])
def test_a_worker_cannot_have_names_taken_from_a_secret_file(machine, hidden):
    box = machine.sandbox
    (box.directory / "folder").mkdir()
    claimed = box.directory / "folder/file"
    claimed.write_bytes(
        box.program("annotated_workers").read_bytes().replace(b"\0forge\0", b"\0hush!\0"))
    claimed.chmod(0o700 if hidden == "file" else 0o755)
    claimed.parent.chmod(0o700 if hidden == "folder" else 0o755)
    for _ in range(20):  # profd is rarely quick enough to see the worker's own mappings
        box.profd("run", "--engine", "signal", "-o", "run.msgpack", "--",
                  box.program("annotated_workers"), "forge", claimed)
        found = Annotations(box.saved_snapshot("run.msgpack"))
        if str(claimed) in found.snapshot["modules"]["path"]:
            break
    else:
        pytest.fail("the worker's own list was never used")
    (marker,) = found.markers(name="forged")
    assert marker.stack[0].startswith("hush!" if hidden == "nothing" else "file+")


def test_brief_children_have_the_names_of_their_parents_secret_file(privileged):
    program = shutil.copy(privileged.program("annotated"), privileged.directory)
    os.chmod(program, 0o700)
    workload = privileged.converse(program, "family")
    privileged.profd("attach", workload.pid, "--children", "--engine", "signal")
    workload.step("done")
    children = Annotations(privileged.snapshot()).markers(name="child")
    assert len(children) == 3 and all("main" in child.stack for child in children)


def test_a_worker_does_not_inherit_the_memfd_of_its_parent(machine):
    box = machine.sandbox
    machine.require(*as_user(ALICE))
    program = shutil.copy(box.program("annotated_workers"), box.directory)
    box.profd("run", "--", *as_user(ALICE), program, "inherit")


def test_more_brief_workers_than_there_are_seats(sandbox):
    assert run_workers(sandbox, "burst", 5, 240) == ["worker"] * 1200
