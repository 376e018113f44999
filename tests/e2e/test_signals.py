"""Which signal profd takes, and how it shares signals with the target."""

import lzma
import random
import signal

import pytest

from harness import procfs, traces
from harness.accounts import assert_adds_up
from harness.tolerance import fewer, nearly_all


@pytest.mark.parametrize("workload, options, chosen", [
    (["shares"], [], signal.SIGPROF),
    (["shares"], ["--signal", "urg"], signal.SIGURG),
    (["shares-static"], [], signal.SIGURG),
    (["shares-static"], ["--signal", "prof"], signal.SIGPROF),
    (["own_signals", "late-reset"], [], signal.SIGURG),
    (["own_signals", "sigprof"], [], signal.SIGURG),
    (["own_signals", "sigurg"], [], signal.SIGPROF),
    (["goroutines"], [], signal.SIGPROF),
], ids=["plain", "urg asked for", "static", "prof asked for", "imports sigaction", "uses SIGPROF",
        "uses SIGURG", "Go"])
def test_choice_of_signal(restricted, workload, options, chosen):
    workload = restricted.workload(*workload)
    restricted.attach(workload, *options)
    ledger = restricted.ledger(workload.pid)
    assert ledger["engine"] == f"signal ({chosen.name})" and ledger["engine_reason"]
    assert f"signal: {chosen.value}/" in procfs.read(workload.pid, "timers")
    workload.finish()


def test_a_tree_names_every_signal_that_it_uses(tree_box):
    shell = tree_box.converse("sh", "-c", '"$0"; exit', tree_box.program("shares"))
    tree_box.attach(shell, "--children", "--engine", "signal")
    assert tree_box.ledger(shell.pid)["engine"] == "signal (SIGPROF and SIGURG)"


def count_signals_over(workload, cpu_s):
    workload.step("counted")
    workload.run_for(cpu_s)
    workload.step("counted")
    return workload.measured


@pytest.mark.parametrize("use", ["sigprof", "sigurg", "sigwait", "signalfd"])
def test_a_target_gets_its_own_signals_and_none_of_ours(box, use):
    workload = box.workload("own_signals", use)
    box.profd("attach", workload.pid)
    # A target that waits for every signal shows that only by taking one.
    workload.run_for(0.2)
    workload.step("counted")
    assert workload.measured["foreign"] == 0 or use == "signalfd"
    counts = count_signals_over(workload, 0.5)
    assert counts["foreign"] == 0 and counts["own"] >= 25
    box.profctl("detach")
    assert count_signals_over(workload, 0.1)["own"] > 0
    workload.finish()

    stacks = assert_adds_up(box, workload.pid)
    if use in ("sigprof", "sigurg"):
        assert stacks.through("work") >= 0.8 * stacks.total


@pytest.mark.parametrize("use, options", [("late-sigurg", []), ("late-reset", []),
                                          ("late-sigprof", ["--signal", "prof"])],
                         ids=["SIGURG", "reset", "SIGPROF"])
def test_profd_gives_way_when_the_target_takes_the_signal_later(box, use, options):
    workload = box.workload("own_signals", use)
    box.attach(workload, *options)
    workload.step("counted")
    procfs.wait_until(lambda: count_signals_over(workload, 0.1)["foreign"] == 0, "profd to notice")
    before = box.ledger(workload.pid)["sample_count"]
    counts = count_signals_over(workload, 0.4)
    assert counts["foreign"] == 0 and (counts["own"] >= 20 or use == "late-reset")
    if not options:
        assert box.ledger(workload.pid)["sample_count"] >= before + 20
    box.profctl("detach")
    workload.run_for(0.05)
    workload.finish()
    assert_adds_up(box, workload.pid)


def test_a_thread_that_blocks_every_signal_is_sampled(box):
    workload = box.workload("masked", "blocked")
    stacks = box.profile(workload, 1)
    assert stacks.through("while_blocked") >= 0.8 * stacks.total, stacks


def test_a_thread_that_blocks_every_signal_later_is_sampled(box):
    workload = box.workload("masked", "open")
    box.attach(workload)
    workload.step("blocked")
    workload.run_for(1)
    box.profctl("detach")
    assert int(procfs.fields(workload.pid)["SigBlk"], 16) >> (signal.SIGPROF - 1) & 1
    assert not traces.handles(workload.pid, signal.SIGPROF)
    workload.finish()
    stacks = box.folded()
    assert stacks.through("while_blocked") >= 0.7 * stacks.total, stacks


@pytest.fixture(scope="module")
def numbers():
    chance = random.Random(1)
    return "".join(f"{chance.getrandbits(30)}\n" for _ in range(400_000))


def test_the_workers_of_xz_are_sampled(box, numbers):
    packed = box.profd("run", "-o", "profile.msgpack", "--", "xz", "-T2", "--block-size=2MiB",
                       input=numbers.encode(), text=False).stdout
    assert lzma.decompress(packed).decode() == numbers
    stacks = box.saved_stacks("profile.msgpack")
    assert stacks.sampled >= nearly_all(0.8) * stacks.total, stacks


@pytest.mark.parametrize("script", [
    "sort -g numbers",
    "csplit -s -k -z numbers '/^[0-9]*\\([0-9]\\)\\1\\1\\1\\1$/' '{*}' && cat xx* && rm xx*",
    "vim -u NONE -i NONE -es -c '%s/1/one/g' -c 'sort' -c 'w! sorted' -c q! numbers && cat sorted",
], ids=lambda script: script.split()[0])
def test_programs_that_reset_their_handlers_live_under_run(box, numbers, script):
    (box.directory / "numbers").write_text(numbers[:fewer(len(numbers))])
    expected = box.run("sh", "-c", script).stdout
    result = box.profd("run", "-o", "profile.msgpack", "--", "sh", "-c", script)
    assert result.stdout == expected != ""
    assert box.saved_stacks("profile.msgpack").sampled > 0
