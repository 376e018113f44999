"""The heap hooks do no harm, leave nothing behind, and say why where they cannot go in."""

import random
import shutil

import pytest

from harness import heap, procfs, traces
from harness.fragile import FRAGILE, cycle, kill_daemon_at_random
from harness.heap import ALLOCATORS, MIB
from harness.sandbox import BUILD, IS_ROOT, PYTHON


@pytest.mark.parametrize("build", ["allocators", "allocators-now"])
def test_detach_restores_the_target(box, build):
    workload = heap.start_allocators(box, 10, build)
    workload.step("done")
    before = heap.sealed_memory(workload.pid), traces.signal_state(workload.pid)
    sizes = []
    for _ in range(3):
        box.profd("attach", workload.pid, "--heap=1K")
        assert heap.words_into_agent(workload.pid) > 0
        assert heap.sealed_memory(workload.pid).keys() == before[0].keys()
        box.profctl("detach")
        sizes.append(traces.mapped_bytes(workload.pid))
    assert heap.words_into_agent(workload.pid) == 0
    assert (heap.sealed_memory(workload.pid), traces.signal_state(workload.pid)) == before
    assert sizes[1] == sizes[2]
    workload.step("done")
    workload.finish()


def test_what_was_bound_to_a_hook_later_is_restored_too(sandbox):
    workload = heap.start_allocators(sandbox, 10)
    sandbox.profd("attach", workload.pid, "--heap=1K")
    workload.step("done")
    sandbox.profctl("detach")
    assert heap.words_into_agent(workload.pid) == 0
    workload.step("done")
    workload.finish()


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_cycles_in_a_storm(box, allocator):
    box.serve()
    workload = heap.start_storm(box, env=ALLOCATORS[allocator])
    for _ in range(5):
        cycle(box, workload, heap=4096)
    workload.finish()


def test_a_storm_shows_no_leak(box):
    workload = heap.start_storm(box)
    box.profd("attach", workload.pid, "--heap=4K")
    workload.run_for(0.5)
    box.profctl("detach")
    # No more than the blocks that its threads hand to each other.
    assert heap.live(box).total < 256 * 128 << 10 < heap.allocated(box).total
    assert heap.doubtful_bytes(box) == 0
    workload.finish()


def test_blocked_calls_are_not_disturbed(box):
    box.serve()
    workload = FRAGILE["waiters"](box)
    for _ in range(3):
        cycle(box, workload, heap=4096)
    assert workload.finish() == {}


def test_profd_is_killed_at_random(box):
    workload = heap.start_storm(box)
    chance = random.Random(8)
    for _ in range(8):
        kill_daemon_at_random(box, workload, chance, heap=4096)
    workload.finish()


def test_the_next_profd_takes_over_the_hooks_of_a_killed_one(box):
    workload = box.workload("leaky", 64, 16 * MIB, 16)
    workload.step("done")
    before = heap.sealed_memory(workload.pid)
    daemon = box.serve()
    box.profd("attach", workload.pid, "--heap")
    workload.step("done")
    daemon.kill()
    daemon.wait()
    workload.step("done")
    box.profd("attach", workload.pid, "--heap")
    workload.step("done")
    assert heap.live(box).leaf("leak") == 64 * MIB
    box.profctl("detach")
    assert heap.sealed_memory(workload.pid) == before
    assert not traces.shared_files(workload.pid)
    workload.finish()


def test_another_build_takes_them_over_too(sandbox, daemon):
    workload = sandbox.workload("leaky", 64, 16 * MIB, 16)
    sandbox.profd("attach", workload.pid, "--heap")
    workload.step("done")
    sandbox.end(daemon)
    sandbox.run(BUILD / "other-agent/profd", "attach", workload.pid, "--heap")
    workload.step("done")
    live = heap.live(sandbox)
    assert live.leaf("leak") == live.total == 64 * MIB
    sandbox.profctl("detach")
    assert heap.words_into_agent(workload.pid) == 0
    workload.finish()


def test_a_command_keeps_its_environment_vector_and_status(box):
    script = ("import ctypes, os, struct, sys\n"
              "getauxval = ctypes.CDLL(None).getauxval\n"
              "getauxval.restype = ctypes.c_ulong\n"
              "kernels = dict(struct.iter_unpack('QQ', open('/proc/self/auxv', 'rb').read()))\n"
              "print(getauxval(9) == kernels[9], 'LD_PRELOAD' in os.environ); sys.exit(7)")
    result = box.profd("run", "--heap", "--", PYTHON, "-c", script, check=False)
    assert (result.stdout, result.returncode) == ("True False\n", 7)
    assert box.profd("run", "--heap", "--", "no-such-program", check=False).returncode == 127


@pytest.mark.skipif(not IS_ROOT, reason="only root can make a set-uid program")
def test_a_set_uid_command_keeps_its_privileges(restricted):
    program = restricted.directory / "id"
    shutil.copyfile("/usr/bin/id", program)
    program.chmod(0o4755)
    # Without the sandbox's filter, which would rule out new privileges by itself.
    profiled = restricted.run(restricted.program("profd"), "run", "--heap", "--", program, "-u")
    assert profiled.stdout == restricted.run(program, "-u").stdout


def test_a_command_runs_on_if_profd_dies_while_it_is_held(sandbox):
    profd = sandbox.spawn(*sandbox.profd_command("run", "--heap", "--", "touch", "ran"))
    procfs.wait_until(lambda: profd.poll() is not None or any(
        procfs.fields(child)["Name"] == "touch" for child in procfs.children(profd.pid)), "exec")
    profd.kill()
    procfs.wait_until((sandbox.directory / "ran").exists, "the command to run")


def test_a_later_seccomp_filter_finds_no_system_call(restricted):
    workload = restricted.workload("heap_corners", "filter")
    restricted.profd("attach", workload.pid, "--heap=1")
    workload.step("done")
    assert heap.live(restricted).through("take", "main") == 1000 * 8192
    restricted.profctl("detach")
    workload.finish()


@pytest.mark.parametrize("filtering", [[], ["--deny-kernel-sampling"]], ids=["plain", "filtered"])
def test_no_symbol_leads_to_a_hook_that_is_not_ready(privileged, filtering):
    """profd itself writes the symbols that lie among code."""
    for _ in range(2):
        workload = privileged.converse(*filtering, privileged.program("heap_corners"), "look_up",
                                       env={"LD_PRELOAD": str(privileged.program("libfront.so"))})
        privileged.profd("attach", workload.pid, "--heap")
        workload.run_for(0.05)
        assert heap.allocated(privileged).through("main") > 0
        privileged.profctl("shutdown")
        workload.finish()


def test_profd_outlives_a_target_that_writes_over_its_records(sandbox, daemon):
    workload = sandbox.workload("heap_corners", "scribble")
    sandbox.profd("attach", workload.pid, "--heap=1")
    for _ in range(3):
        workload.step("done")
        notes = sandbox.notes()
    assert "wrote over" in notes
    sandbox.profctl("detach")
    assert daemon.poll() is None
    workload.finish()


@pytest.mark.parametrize("name, reason", [
    ("shares-static", "statically linked"), ("leaky-own", "linked into the program"),
    ("goroutines", "Go program")])
def test_what_cannot_be_hooked_is_refused_with_the_reason(box, name, reason):
    workload = box.workload(name)
    result = box.profd("attach", workload.pid, "--heap", check=False)
    assert result.returncode == 1 and reason in result.stderr
    assert not traces.shared_files(workload.pid)
    workload.finish()


def test_run_keeps_the_cpu_profile_and_says_why_there_is_no_heap(sandbox):
    result = sandbox.profd("run", "--heap", "-o", "run.msgpack", "--",
                           sandbox.program("leaky-own"), "once", 1, MIB, 16384)
    assert "linked into the program" in result.stderr
    assert sandbox.saved_stacks("run.msgpack").through("work") > 0
    assert not sandbox.saved_snapshot("run.msgpack")["recording"].get("heap_interval_bytes")


@pytest.mark.parametrize("value", ["0", "2G", "many", ""])
def test_a_bad_interval_is_misuse(sandbox, value):
    result = sandbox.profd("run", f"--heap={value}", "--", "true", check=False)
    assert result.returncode == 2 and "--heap" in result.stderr
