"""What --heap finds: every way to allocate, sizes without bias, and no leak where there is none."""

import json
import os
import signal

import pytest

from harness import heap, procfs
from harness.heap import ALLOCATORS, DEFAULT_INTERVAL, MIB, assert_estimate
from harness.sandbox import PYTHON
from harness.services import Redis
from harness.tolerance import fewer

WAYS = """malloc calloc realloc growth failed_realloc reallocarray memalign aligned_alloc
    posix_memalign valloc strdup new sized_delete new_array new_nothrow new_aligned
    new_aligned_array initialized_pointer assigned_pointer dlsym early_plugin late_plugin
    late_plugin_frees other_thread""".split()
WAY_BYTES = 4096
CORNER_BYTES = 1000 * 8192


def attach_and_step(sandbox, workload, *options):
    sandbox.profd("attach", workload.pid, *options)
    workload.step("done")


def test_a_leak_among_short_lived_blocks_is_sized_and_ranked_first(box):
    workload = box.workload("leaky", 500, MIB, 8192)
    attach_and_step(box, workload, "--heap")
    live = heap.live(box)
    assert live.leaf("leak") == live.total == pytest.approx(500 * MIB, rel=0.1)
    assert heap.allocated(box).leaf("churn") == pytest.approx(8192 * MIB, rel=0.1)
    assert live.through("_start", "main", "work") == live.total
    table = box.profctl("report").stdout.partition("Allocated at\n")[2]
    assert table.splitlines()[0].endswith("work > leak")
    assert heap.doubtful_bytes(box) == 0 and "searched" not in box.notes()
    workload.finish()


@pytest.mark.parametrize("allocator, build", [
    *((allocator, "allocators") for allocator in ALLOCATORS),
    ("glibc", "allocators-now"), ("glibc", "allocators-fixed"), ("jemalloc", "allocators-fixed")])
def test_every_way_to_allocate_is_counted_exactly(sandbox, allocator, build):
    count = 50
    workload = heap.start_allocators(sandbox, count, build, env=ALLOCATORS[allocator])
    attach_and_step(sandbox, workload, "--heap=1")
    live, allocated = heap.live(sandbox), heap.allocated(sandbox)
    # The test's own list of blocks for the other thread is in a function of its own.
    found = {way: tuple(stacks.weight(lambda stack: f"by_{way}" in stack and not {
        "make_small", "free_on_a_thread"} & set(stack)) for stacks in (live, allocated))
        for way in WAYS}
    assert found == dict.fromkeys(WAYS, (count * WAY_BYTES, 2 * count * WAY_BYTES))
    assert live.through("make_small") == 0 < allocated.through("make_small")
    assert heap.doubtful_bytes(sandbox) == 0
    workload.finish()


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_nested_calls_count_once_also_when_the_outer_is_not_sampled(sandbox, allocator):
    count, interval = 600, 8192
    workload = heap.start_allocators(sandbox, count, env=ALLOCATORS[allocator])
    attach_and_step(sandbox, workload, f"--heap={interval}")
    allocated = heap.allocated(sandbox)
    for way in WAYS:
        estimate = allocated.through(f"by_{way}") - allocated.through(f"by_{way}", "make_small")
        assert_estimate(estimate, 2 * count * WAY_BYTES, WAY_BYTES, interval, way)
    workload.finish()


@pytest.mark.parametrize("leak_mib, block_bytes, threads, interval", [
    (32, 24, 1, 4096), (32, 512, 16, 4096), (500, 8192, 4, DEFAULT_INTERVAL),
    (2048, 256 * MIB, 1, DEFAULT_INTERVAL)])
def test_small_and_huge_blocks_are_estimated_without_bias(sandbox, leak_mib, block_bytes, threads,
                                                          interval):
    workload = sandbox.workload("leaky", leak_mib, block_bytes, 16, threads)
    attach_and_step(sandbox, workload, f"--heap={interval}")
    assert_estimate(heap.live(sandbox).leaf("leak"), leak_mib * MIB, block_bytes, interval)
    workload.finish()


def test_threads_that_come_and_go(sandbox, daemon):
    pairs = fewer(400_000)
    workload = sandbox.workload("pairs", 4, pairs)
    sandbox.profd("attach", workload.pid, "--heap", "--engine", "signal")
    steps = 30
    for _ in range(steps):
        workload.step("done")
        sandbox.status(workload.pid)
    assert_estimate(heap.allocated(sandbox).leaf("run"), steps * 4 * pairs * 264, 264,
                    DEFAULT_INTERVAL)
    assert heap.live(sandbox).leaf("run") == 0


def test_events_have_times_sizes_and_threads(sandbox):
    workload = sandbox.workload("leaky", 8, MIB, 8)
    attach_and_step(sandbox, workload, "--heap=1")
    snapshot = sandbox.snapshot()
    rows = snapshot["allocations"]
    events = list(zip(rows["time_ns"], rows["freed_ns"], rows["size_bytes"], rows["node"]))
    assert [size for _, freed, size, _ in events if not freed and size > 4096] == [MIB] * 8
    assert sum(size for _, freed, size, _ in events if freed) >= 8 * MIB
    assert all(time <= (freed or time) <= snapshot["recording"]["duration_ns"]
               for time, freed, _, _ in events)
    assert {snapshot["threads"]["tid"][snapshot["nodes"]["thread"][node]]
            for *_, node in events} == {workload.pid}


def test_reset_clears_and_start_chooses(sandbox):
    workload = sandbox.workload("leaky", 64, 16 * MIB, 1)
    attach_and_step(sandbox, workload, "--heap")
    sandbox.profctl("reset")
    assert heap.live(sandbox).total == 0
    workload.step("done")
    assert heap.live(sandbox).leaf("leak") == 64 * MIB
    sandbox.profctl("start", "--no-heap")
    assert heap.words_into_agent(workload.pid) == 0
    assert "--heap" in sandbox.profctl("report", "--metric", "heap-live", check=False).stderr
    sandbox.profctl("start", "--heap=64K")
    assert sandbox.snapshot()["recording"]["heap_interval_bytes"] == 64 << 10
    workload.finish()


def test_frees_that_find_the_rings_full_are_no_leak(sandbox, daemon):
    workload = sandbox.workload("heap_corners", "hold")
    attach_and_step(sandbox, workload, "--heap=1")
    assert heap.live(sandbox).leaf("take") == pytest.approx(400_000 * 64, rel=0.1)
    assert "coarser" in sandbox.notes()
    os.kill(daemon.pid, signal.SIGSTOP)
    for _ in range(7):
        workload.step("done")
    os.kill(daemon.pid, signal.SIGCONT)
    assert heap.live(sandbox).leaf("take") == 0
    assert heap.allocated(sandbox).leaf("take") > 400_000 * 64 * 1.5
    workload.finish()


# Small blocks that glibc has got back look like those in use.
@pytest.mark.parametrize("allocator, how", [
    ("glibc", "saved_free heap 64"), ("jemalloc", "saved_free heap 8192"),
    ("tcmalloc", "saved_free bss 8192"),
    ("glibc", "hidden_free 1"), ("jemalloc", "hidden_free 10")])
def test_frees_past_the_hooks_do_not_pass_as_a_leak(sandbox, allocator, how):
    workload = sandbox.workload("heap_corners", *how.split(), env=ALLOCATORS[allocator])
    attach_and_step(sandbox, workload, "--heap=1K" if how.endswith("64") else "--heap=8K")
    sandbox.profctl("stop")
    assert heap.doubtful_bytes(sandbox) == heap.live(sandbox).leaf("take") > 0
    assert "past the hooks" in sandbox.profctl("report").stdout
    assert "may have been freed" in sandbox.profctl("dump", "--format", "folded", "--metric",
                                                    "heap-live").stderr
    workload.finish()


def test_a_pointer_to_free_in_a_register_is_found(box):
    workload = box.workload("heap_corners", "loop_free", env=ALLOCATORS["jemalloc"])
    box.profd("attach", workload.pid, "--heap=8K")
    workload.step("ready")
    procfs.wait_until(lambda: heap.doubtful_bytes(box) == heap.live(box).total > 0, "the doubt")


def test_a_pointer_to_free_on_a_stack_is_pointed_out(sandbox):
    workload = sandbox.workload("heap_corners", "saved_free", "stack", 8192,
                                env=ALLOCATORS["jemalloc"])
    attach_and_step(sandbox, workload, "--heap=8K")
    assert "past the hooks" in sandbox.notes()
    workload.finish()


def test_a_search_for_saved_pointers_that_is_not_over_is_said_and_touches_no_page(sandbox):
    workload = sandbox.workload("heap_corners", "reserve", 8 << 20)
    attach_and_step(sandbox, workload, "--heap")
    assert "not searched yet" in sandbox.notes()
    assert procfs.size_bytes(workload.pid, "VmPTE") < MIB
    workload.finish()


@pytest.mark.parametrize("options", [(), ("--mode", "wall"), ("--engine", "signal")])
def test_run_sees_the_first_allocation_and_keeps_what_is_left_at_exit(box, options):
    box.profd("run", "--heap=1", *options, "-o", "run.msgpack", "--",
              box.program("leaky"), "once", 3, MIB, 0)
    assert heap.saved(box, "run.msgpack").leaf("leak") == 3 * MIB


def test_musl(sandbox):
    result = sandbox.profd("run", "--heap=1", "-o", "run.msgpack", "--",
                           sandbox.program("leaky-musl"), "once", 3, MIB, 1)
    live = heap.saved(sandbox, "run.msgpack")
    assert live.leaf("leak") == live.total == 3 * MIB
    assert "What musl allocates" in result.stderr


def test_a_child_has_a_heap_of_its_own(tree_box):
    workload = tree_box.workload("heap_corners", "family")
    attach_and_step(tree_box, workload, "--heap=1", "--children")
    workload.step("done")
    child = workload.measured["child"]
    procfs.wait_until(lambda: "/memfd:profd" in procfs.read(child, "maps"), "the child's agent")
    procfs.wait_for_cpu(child, 0.3)
    workload.step("done")
    live = heap.live(tree_box)
    assert live.through("take_in_child") == CORNER_BYTES
    assert live.through("take") == 2 * CORNER_BYTES
    workload.finish()


def test_exec_frees_everything_and_the_new_program_is_hooked(box):
    workload = box.workload("heap_corners", "exec", box.program("leaky"), 64, MIB, 256)
    attach_and_step(box, workload, "--heap=4K")
    workload.step("ready")

    def new_leak():
        workload.step("done")
        return heap.live(box).leaf("leak")

    procfs.wait_until(new_leak, "the new program's leak")
    assert heap.live(box).through("take") == 0 < heap.allocated(box).through("take")
    workload.finish()


def test_the_hooks_work_beside_bpf_and_outlast_a_hand_over(privileged):
    workload = privileged.workload("leaky", 64, 16 * MIB, 2048)
    attach_and_step(privileged, workload, "--heap", "--engine", "bpf")
    assert heap.live(privileged).leaf("leak") == 64 * MIB
    assert privileged.snapshot()["threads"]["tid"] == [workload.pid]
    assert privileged.folded().through("[truncated]") <= 1

    script = ("import sys, threading\nkept = []\nprint('ready', flush=True)\n"
              "for line in sys.stdin:\n"
              "    kept.append(bytes(16 << 20))\n"
              "    for _ in range(200):\n"
              "        thread = threading.Thread(target=sum, args=[range(50_000)])\n"
              "        thread.start(); thread.join()\n"
              "    print('done', flush=True)\n")
    python = privileged.converse(PYTHON, "-c", script)
    privileged.profd("attach", python.pid, "--heap")
    steps = []

    def handed_over():
        steps.append(python.step("done"))
        return privileged.ledger(python.pid)["engine"] == "bpf"

    procfs.wait_until(handed_over, "BPF to take over")
    handed_over()
    assert heap.live(privileged, "--pid", python.pid).total // (16 * MIB) == len(steps)


def test_cpu_stacks_lead_through_the_hooks(box):
    workload = box.workload("leaky", 1, MIB, 2048)
    box.profd("attach", workload.pid, "--heap=2K")

    def enough():
        workload.step("done")
        return box.folded().through("profd_allocate", "malloc") >= 3

    procfs.wait_until(enough, "samples below a hook")
    stacks = box.folded()
    assert stacks.through("profd_allocate", "main") == stacks.through("profd_allocate")


def test_growth_in_redis(privileged):
    with Redis() as redis:
        def used_bytes():
            return int(redis.command("info", "memory").partition("used_memory:")[2].split()[0])

        privileged.profd("attach", redis.pid, "--heap=32K")
        before = used_bytes()
        redis.command("eval", "for i = 1, 40000 do redis.call('setrange', 'kept' .. i, 1018, 'x');"
                      " redis.call('append', 'passing', string.rep('y', 1000));"
                      " redis.call('del', 'passing') end", 0)
        live = heap.live(privileged)
        assert live.total == pytest.approx(used_bytes() - before, rel=0.25)
        assert_estimate(live.through("setrangeCommand"), 40_000 * 1100, 1024, 32 << 10)
        assert live.through("appendCommand") < MIB < heap.allocated(privileged).through(
            "appendCommand")
        redis.command("flushall", "sync")
        assert heap.live(privileged).through("setrangeCommand") < MIB
        assert heap.doubtful_bytes(privileged) == 0


def test_growth_in_python(box):
    script = ("import sys, zlib\nkept = []\nprint('ready', flush=True)\n"
              "for line in sys.stdin:\n"
              "    import sqlite3\n"
              "    db = sqlite3.connect(':memory:')\n"
              "    db.execute('create table t (b)')\n"
              "    for _ in range(2000):\n"
              "        kept.append(bytearray(20_000))\n"
              "        db.execute('insert into t values (zeroblob(10000))')\n"
              "        zlib.compress(b'x' * 100)\n"
              "    print('done', flush=True)\n")
    python = box.converse(PYTHON, "-c", script)
    attach_and_step(box, python, "--heap=32K")
    live = heap.live(box)
    assert_estimate(live.through("PyByteArray_Resize", "_start"), 40_000_000, 20_000, 32 << 10)
    assert live.through("sqlite3_step", "_start") == pytest.approx(21_500_000, rel=0.2)
    assert live.through("deflateInit2_") == 0 < heap.allocated(box).through("deflateInit2_")
    report = json.loads(box.profctl("report", "--view", "heap", "--json").stdout)
    assert "PyByteArray_Resize" in json.dumps(report["survivors"][0])


def test_live_blocks_level_off_at_the_memory_cap(sandbox):
    daemon = sandbox.serve("--max-memory", "16M")
    workload = sandbox.workload("leaky", 8, 64, 0)
    sandbox.profd("attach", workload.pid, "--heap=256")
    for _ in range(10):
        workload.step("done")
        sandbox.status(workload.pid)
    assert procfs.size_bytes(daemon.pid, "RssAnon") < 16 * MIB
    assert heap.live(sandbox).total == pytest.approx(80 * MIB, rel=0.15)
    assert "coarser" in sandbox.notes()
