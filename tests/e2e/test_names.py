"""Frames get the running build's names, wherever its files are."""

import os
import re
import shutil

import pytest

from harness import procfs
from harness.builds import compile_workload
from harness.folded import TRUNCATED
from harness.machine import MACHINE
from harness.sandbox import WORKLOAD_SOURCES
from harness.services import Nginx
from harness.tolerance import assert_share

BRIEFLY_S = 0.3
INLINED = ("main", "survey", "geometry::measure", "geometry::Grid::sum")


def through(stacks, *calls):
    """The weight of the stacks in which these functions follow each other."""
    wanted = ";" + ";".join(calls) + ";"
    return stacks.weight(lambda stack: wanted in ";" + ";".join(stack) + ";")


def assert_mostly_through(stacks, *calls):
    assert stacks.sampled > 0 and stacks.through(TRUNCATED) == 0, stacks
    assert through(stacks, *calls) > 0.7 * stacks.sampled, stacks


def plugin(sandbox, name, *flags):
    return compile_workload(sandbox, "libplugin", "-shared", "-fPIC", "-fno-toplevel-reorder",
                            *flags, output=name)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-fuse-ld=gold -no-pie"),
    ("gcc", "-fuse-ld=lld"),
    ("gcc", "-fuse-ld=mold"),
    ("gcc", "-static"),
    ("gcc", " ".join(MACHINE.PROTECTED)),
    ("gcc", "-g -fno-asynchronous-unwind-tables"),
    ("musl-gcc", ""),
    ("musl-gcc", "-static"),
])
def test_every_toolchain_gives_the_same_stacks(sandbox, compiler, flags):
    """Under a frame of 1 MB, and one that is realigned and uses alloca."""
    program = compile_workload(sandbox, "library_calls", *flags.split(), compiler=compiler)
    workload = sandbox.converse(program, "thread")
    # Until the rows are built a stack is copied, and this one is larger than a copy may be.
    sandbox.attach(workload, "--engine", "signal")
    sandbox.wait_for_samples(workload.pid, 25)
    settled_ns = sandbox.ledger(workload.pid)["duration_ns"]
    sandbox.wait_for_samples(workload.pid, 150)
    stacks = sandbox.folded("--since", f"+{settled_ns / 1e9:f}s")
    assert_mostly_through(stacks, "repeat", "in_huge_frame", "in_odd_frame")
    assert through(stacks, "in_odd_frame", "match", "regcomp") > 0, stacks


@pytest.mark.parametrize("place, callers", [
    ("handler", ("main", "raises", "in_handler")),
    ("vdso", ("main", "reads_clock", "clock_gettime")),
    ("noreturn", ("main", "ends_in_call", "never_returns")),
])
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_callers_are_right_in(sandbox, compiler, place, callers):
    program = compile_workload(sandbox, "odd_places", compiler=compiler)
    stacks = sandbox.profile(sandbox.converse(program, place), BRIEFLY_S, "--engine", "signal")
    assert stacks.through(TRUNCATED) == 0 and stacks.through(*callers) > 0.7 * stacks.sampled > 0


def test_inlined_calls_are_frames_with_lines(box):
    assert_mostly_through(box.profile(box.workload("inlined"), BRIEFLY_S), *INLINED)
    source = (WORKLOAD_SOURCES / "inlined.cc").read_text().splitlines()
    hot_line = next(number for number, text in enumerate(source, 1) if "the hot line" in text)
    assert f"inlined.cc:{hot_line}" in box.profctl("report", "--view", "lines").stdout


def test_a_plugin_and_its_successor_at_the_same_address_keep_their_names(box):
    libraries = [plugin(box, f"{name}.so", f"-DPLUGIN_WORK={name}") for name in ("early", "later")]
    workload = box.workload("plugins", libraries[0], *libraries)
    box.attach(workload, "--engine", "signal")  # a hand-over would free the agent's memory
    # Loaded anew, since the agent may now border on its place, and the loader wants room to align.
    workload.step("ready")
    address = workload.measured["address"]
    box.wait_for_samples(workload.pid, 150)
    workload.step("ready")
    assert workload.measured["address"] == address
    early = box.ledger(workload.pid)["sample_count"]
    box.wait_for_samples(workload.pid, 2 * early)
    box.profctl("stop")
    samples = box.ledger(workload.pid)["sample_count"]
    stacks = box.folded()
    assert_share(through(stacks, "plugin_run", "early"), stacks.sampled, early / samples, samples)
    assert_share(through(stacks, "plugin_run", "later"), stacks.sampled, 1 - early / samples,
                 samples)


def test_a_stripped_private_function_is_one_entry_and_not_its_neighbour(sandbox):
    library = plugin(sandbox, "plugin.so")
    listing = sandbox.run("nm", "-n", library).stdout
    start, = re.findall(r"T plugin_decoy\n0*(\w+) t private_work", listing)
    sandbox.run("strip", library)
    stacks = sandbox.profile(sandbox.workload("plugins", library), BRIEFLY_S)
    assert_mostly_through(stacks, "plugin_run", f"plugin.so+0x{start}")
    assert stacks.through("plugin_decoy") == 0


def test_stripped_zlib_is_a_few_functions_under_deflate(restricted):
    with Nginx() as nginx, nginx.under_load():
        for worker in nginx.workers():
            restricted.profd("attach", worker)
        worker = max(nginx.workers(), key=procfs.cpu_seconds)
        restricted.wait_for_samples(worker, 100)
        stacks = restricted.folded("--pid", worker)
    leaves = {stack[-1] for stack in stacks.stacks if "deflate" in stack}
    assert stacks.through("deflate") > 0.7 * stacks.sampled and len(leaves) < 20, stacks


def test_deleted_and_replaced_files_keep_the_running_builds_names(box):
    folder = box.directory / "a folder"
    box.run("mkdir", folder)
    program = shutil.copy(box.program("plugins"), folder / "my program")
    library = plugin(box, "a folder/my plugin.so")
    other = plugin(box, "other.so", "-O0", "-DPLUGIN_WORK=impostor", "-Dplugin_run=false_run")
    workload = box.converse(program, library)
    os.unlink(program)
    os.replace(other, library)
    stacks = box.profile(workload, BRIEFLY_S)
    assert_mostly_through(stacks, "main", "plugin_run")
    # Without privileges, all that is left of a library is what the process has mapped.
    leaf = r"my plugin\.so\+0x\w+" if box.restricted or os.geteuid() else "private_work"
    assert re.fullmatch(leaf, stacks.stacks.most_common(1)[0][0][-1]), stacks


def test_a_container_is_named_from_its_own_files_after_it_has_gone(privileged):
    """Its program, debug file and perf map are each in a mount namespace, and its pid is 1."""
    if privileged.run("unshare", "-mpf", "true", check=False).returncode:
        pytest.skip("namespaces are not permitted here")
    program = compile_workload(privileged, "generated", "-static")
    privileged.run("objcopy", "--only-keep-debug", program, "generated.debug")
    privileged.run("objcopy", "-S", "--add-gnu-debuglink=generated.debug", program)
    workload = privileged.converse("unshare", "-mpf", "sh", "-ec", """
        mkdir root; mount -t tmpfs none root; mkdir root/tmp root/old
        mv generated generated.debug root; cd root; pivot_root . old
        exec /generated map inside""")
    inner, = procfs.children(workload.pid)
    privileged.profd("attach", inner)
    privileged.wait_for_samples(inner, 50)
    workload.finish()
    assert_mostly_through(privileged.folded(), "main", "inside")


def test_stripped_go_is_unwound_and_named_from_its_own_table(box):
    box.run("strip", box.program("goroutines"), "-o", "stripped")
    stacks = box.profile(box.converse(box.directory / "stripped"), 1)
    assert stacks.through("runtime.goexit", "main.grow") > 0.1 * stacks.sampled, stacks
    assert stacks.through(TRUNCATED) < 0.05 * stacks.sampled, stacks
    assert not any("stripped+" in name for stack in stacks.stacks for name in stack), stacks


def test_rust_names_are_demangled(sandbox):
    stacks = sandbox.profile(sandbox.workload("rust_threads"), BRIEFLY_S)
    names = {name for stack in stacks.stacks for name in stack}
    assert any("core::ops::function::FnOnce" in name for name in names), stacks
    assert not any(re.search(r"^_[RZ]|\$LT\$|::h[0-9a-f]{16}", name) for name in names), names
