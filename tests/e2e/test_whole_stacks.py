"""Stacks reach their root, in programs as the distribution ships them."""

import pytest

from harness.accounts import assert_adds_up, lost_ns
from harness.folded import TRUNCATED
from harness.programs import PROGRAMS
from harness.services import Redis
from harness.tolerance import SLACK
from harness.whole_stacks import assert_nearly_all_whole


@pytest.mark.parametrize("name, function", [("python3", "_PyEval_EvalFrameDefault"),
                                            ("sqlite3", "sqlite3_step"),
                                            ("cc1plus", "toplev::main")])
def test_stacks_are_whole_in(sandbox, name, function):
    stacks = assert_nearly_all_whole(sandbox, PROGRAMS[name](sandbox).pid)
    assert stacks.through(function) >= 0.9 * stacks.sampled, stacks


def test_stacks_are_whole_in_redis_under_load(restricted):
    with Redis() as redis, redis.under_load():
        stacks = assert_nearly_all_whole(restricted, redis.pid)
    assert stacks.through("aeMain", "processCommand") > 0.1 / SLACK * stacks.sampled, stacks


def test_a_recursion_5000_deep_is_whole(box):
    workload = box.workload("recursion", 5000)
    box.profd("attach", workload.pid)
    workload.step("done")
    box.profctl("stop")
    workload.finish()
    stacks = box.folded()
    whole = stacks.weight(lambda stack: stack.count("descend") == 5000 and "run" in stack)
    assert whole == stacks.sampled > 0


def test_false_unwind_data_keeps_the_leaf_and_marks_the_stack(box):
    workload = box.workload("bad_frames")
    stacks = box.profile(workload, 1)
    for leaf in ("no_unwind_data", "false_frame_pointer", "false_frame_size", "frame_of_no_size",
                 "stack_ends_at_guard"):
        marked = stacks.weight(lambda stack: stack[0] == TRUNCATED and stack[-1] == leaf)
        assert marked > 0.05 * stacks.sampled, f"{leaf}:\n{stacks}"
        # On its first and last instructions, a function's registers are still sound.
        assert marked >= stacks.leaf(leaf) - 1, f"{leaf}:\n{stacks}"
    assert_adds_up(box, workload.pid)
    assert lost_ns(box.ledger(workload.pid), "truncated") > 0
