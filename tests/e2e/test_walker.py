"""The walker gives the true stack: by libunwind's account, and by what a program really calls."""

import os

import pytest

from harness import procfs
from harness.builds import compile_workload
from harness.machine import MACHINE
from harness.programs import PROGRAMS
from harness.sandbox import BUILD
from harness.services import Redis
from harness.tolerance import needs_real_speed

STOPS = 300

# An emulator stops mostly at indirect jumps, as in PLT stubs, which on aarch64 have no unwind data.
MAX_GUESSED = STOPS / (4 if procfs.SLOWDOWN > 1 else 20)

slow_to_step = needs_real_speed("stepping through glibc's start takes minutes")

BUILDS = {
    "bfd": ("gcc", "-fuse-ld=bfd", "-no-pie"),
    "gold": ("gcc", "-fuse-ld=gold"),
    "lld": ("gcc", "-fuse-ld=lld"),
    "mold": ("gcc", "-fuse-ld=mold"),
    "protected": ("gcc", *MACHINE.PROTECTED),
    "static": ("gcc", "-static", "-s"),
    "debug_frame": ("gcc", "-static-pie", "-g", "-gz", "-fno-asynchronous-unwind-tables"),
    "musl": ("musl-gcc",),
    "musl_static": ("musl-gcc", "-static", "-s"),
    "musl_protected": ("musl-gcc", "-static", *MACHINE.PROTECTED),
}


def judge(sandbox, oracle, *arguments):
    result = sandbox.run(BUILD / "oracle" / oracle, *arguments, timeout=300)
    figures = (word.split("=") for word in result.stdout.split())
    return {name: int(value) for name, value in figures}, result.stderr


def assert_agrees_with_libunwind(sandbox, tid, stops=STOPS):
    figures, differences = judge(sandbox, "against_libunwind", tid, stops)
    assert figures["agreeing"] == figures["whole"] == stops, differences
    return figures


def last_thread(pid):
    return max(int(tid) for tid in os.listdir(f"/proc/{pid}/task") if int(tid) != pid)


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_agrees_with_libunwind_on(sandbox, name):
    pid = PROGRAMS[name](sandbox).pid
    procfs.wait_for_cpu(pid, 0.05)
    assert assert_agrees_with_libunwind(sandbox, pid)["guessed"] < MAX_GUESSED


def test_it_agrees_with_libunwind_on_redis_under_load(sandbox):
    with Redis() as redis, redis.under_load():
        assert assert_agrees_with_libunwind(sandbox, redis.pid)["guessed"] < MAX_GUESSED


def test_it_agrees_with_libunwind_5000_frames_deep(sandbox):
    workload = sandbox.workload("recursion", 5000)
    workload.step()
    figures = assert_agrees_with_libunwind(sandbox, last_thread(workload.pid), 4)
    assert figures["deepest"] > 5000 and not figures["guessed"]


@pytest.mark.parametrize("build", ["static", "musl", "musl_static"])
def test_it_agrees_with_libunwind_on_a_thread_of(sandbox, build):
    compiler, *flags = BUILDS[build]
    program = compile_workload(sandbox, "library_calls", *flags, "-Wl,--eh-frame-hdr",
                               compiler=compiler)
    workload = sandbox.converse(program, "thread")
    figures = assert_agrees_with_libunwind(sandbox, last_thread(workload.pid))
    assert compiler == "musl-gcc" or figures["guessed"] < MAX_GUESSED
    workload.finish()


@pytest.mark.parametrize("build", [pytest.param(name, marks=() if "musl" in name else slow_to_step)
                                   for name in BUILDS])
def test_it_is_right_at_every_instruction_of_a_run(sandbox, build):
    """That includes the loader, lazy binding, PLT stubs, start-up code, prologues and the vDSO."""
    compiler, *flags = BUILDS[build]
    program = compile_workload(sandbox, "library_calls", *flags, compiler=compiler)
    figures, differences = judge(sandbox, "against_execution", program, "once")
    assert figures["right"] > 10_000 and figures["wrong"] == 0, differences
    # musl's loader has one instruction between taking a new stack and jumping to the program.
    assert figures["cut"] <= (build == "musl"), differences


@slow_to_step
def test_it_is_right_at_every_instruction_of_assembly(sandbox):
    figures, differences = judge(sandbox, "against_execution", sandbox.program("handwritten"),
                                 "once")
    assert figures["right"] > 10_000 and figures["wrong"] == figures["cut"] == 0, differences


@slow_to_step
def test_it_is_never_wrong_in_a_program_without_unwind_tables(sandbox):
    """One function realigns its stack by way of another register, and stacks are cut there."""
    program = compile_workload(sandbox, "library_calls", "-fno-asynchronous-unwind-tables",
                               "-fno-unwind-tables")
    figures, differences = judge(sandbox, "against_execution", program, "once")
    assert figures["right"] > figures["cut"] and figures["wrong"] == 0, differences
