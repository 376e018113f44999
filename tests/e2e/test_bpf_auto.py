"""Which engine `auto` picks, when it hands over, and what happens without the rights for BPF."""

import re
import time

import pytest

from harness import kernel_objects, procfs, traces
from harness.accounts import TOTAL_TOLERANCE, assert_adds_up
from harness.folded import TRUNCATED
from harness.programs import cxx_source
from harness.refusal import assert_refused
from harness.sandbox import PYTHON
from harness.tolerance import fewer, nearly_all, needs_real_speed

DEFAULT_HZ = 250
TICK_HZ = round(1 / time.clock_getres(6))  # CLOCK_MONOTONIC_COARSE
MAKEFILE = f"""
all: $(foreach n,$(shell seq {fewer(120)}),small$n.o) large1.o large2.o
small%.o: ; gcc -O2 -c -o $@ small.c && ls -l $@ >/dev/null
large%.o: ; g++ -O2 -c -o $@ large.cc
"""

starts_with_signals = pytest.mark.skipif(
    TICK_HZ < DEFAULT_HZ, reason="the default rate is above this kernel's tick")


@starts_with_signals
@needs_real_speed("arming a thread takes long enough to cause a hand-over")
@pytest.mark.parametrize("workload, steps", [(["shares", 4, 1000], 1), (["late_threads"], 2)],
                         ids=["a pool", "one after another"])
def test_a_program_with_a_few_threads_stays_on_signals(bpf, workload, steps):
    daemon = bpf.serve()
    workload = bpf.workload(*workload)
    bpf.profd("attach", workload.pid, "--children")
    for _ in range(steps):
        workload.step("done")
    assert bpf.ledger(workload.pid)["engine"].startswith("signal"), bpf.ledger(workload.pid)
    assert kernel_objects.held(daemon.pid) == (set(), 0)


@starts_with_signals
@pytest.mark.parametrize("workload, options, reason", [
    (["shares"], ["--rate", 5000], "above the kernel's tick"),
    (["filtered", "strict"], [], "seccomp filter"),
    (["own_signals", "sigurg"], [], "uses SIGURG"),
    (["goroutines"], [], "uses SIGURG"),
], ids=["rate", "seccomp", "SIGURG", "Go"])
def test_bpf_is_picked_from_the_start_for(bpf, workload, options, reason):
    workload = bpf.workload(*workload)
    stacks = bpf.profile(workload, 0.3, *options)
    ledger = bpf.ledger(workload.pid)
    assert ledger["engine"] == "bpf" and reason in ledger["engine_reason"]
    assert ledger["engine_reason"] in " ".join(bpf.profctl("status").stdout.split())
    assert stacks.sampled - stacks.through(TRUNCATED) >= 0.8 * stacks.total, stacks


@starts_with_signals
def test_bpf_is_picked_for_a_traced_target(bpf):
    workload = bpf.workload("shares")
    tracer = bpf.converse(PYTHON, "-c", f"""
import ctypes, sys
assert ctypes.CDLL(None).ptrace(0x4206, {workload.pid}, None, None) == 0  # PTRACE_SEIZE
print("ready", flush=True)
sys.stdin.read()""")
    try:
        bpf.attach(workload)
    finally:
        bpf.end(tracer.process)  # or nobody else could wait for the workload
    assert f"traced by process {tracer.pid}" in bpf.ledger(workload.pid)["engine_reason"]


@starts_with_signals
def test_bpf_is_picked_beside_another_profd(bpf):
    workload = bpf.workload("shares")
    bpf.attach(workload, "--engine", "signal")
    bpf.profd("attach", workload.pid, "-d", "300ms", "-o", "second.msgpack")
    assert "already being profiled" in bpf.saved_snapshot("second.msgpack")["recording"][
        "engine_reason"]
    assert bpf.saved_stacks("second.msgpack").through("run_rounds") > 0


def test_naming_a_signal_keeps_to_signals(bpf):
    workload = bpf.workload("own_signals", "sigurg")
    bpf.attach(workload, "--signal", "prof")
    assert bpf.ledger(workload.pid)["engine"] == "signal (SIGPROF)"


def seconds_until_hand_over(ledger):
    assert ledger["engine"] == "bpf"
    return float(re.match(r"took over from signals after ([\d.]+) s", ledger["engine_reason"])[1])


@starts_with_signals
def test_work_on_millisecond_threads_is_handed_over_and_counted_once(bpf):
    workload = bpf.workload("churn", "threads", 3000)
    bpf.profd("attach", workload.pid)
    began_s = bpf.ledger(workload.pid)["duration_ns"] / 1e9
    workload.step("done")
    bpf.profctl("stop")
    stacks = assert_adds_up(bpf, workload.pid, workload.measured["all_ns"] / 1e9)
    ledger = bpf.ledger(workload.pid)
    assert seconds_until_hand_over(ledger) - began_s < 0.5 * procfs.SLOWDOWN
    # Emulated threads live long enough to give one of the other reasons first.
    assert "too short" in ledger["engine_reason"] or procfs.SLOWDOWN > 1
    assert nearly_all(0.95) * stacks.total <= stacks.sampled - stacks.through(TRUNCATED), ledger
    assert ledger["sampled_ns"] < ledger["kernel_ns"] + 5 * ledger["period_ns"]
    workload.finish()


@starts_with_signals
def test_a_reset_of_the_handler_is_handed_over_and_counted_once(bpf):
    workload = bpf.workload("own_signals", "late-reset")
    bpf.attach(workload)
    before, start_s = bpf.ledger(workload.pid), procfs.cpu_seconds(workload.pid)
    workload.run_for(0.3)
    reset_s = bpf.ledger(workload.pid)["duration_ns"] / 1e9
    workload.step("counted")
    workload.run_for(1)
    kernel_s, ledger = procfs.cpu_seconds(workload.pid) - start_s, bpf.ledger(workload.pid)
    assert before["engine"].startswith("signal")
    assert "took over the signal" in ledger["engine_reason"]
    assert 0 < seconds_until_hand_over(ledger) - reset_s < 0.5 * procfs.SLOWDOWN
    assert traces.timer_count(workload.pid) == 0
    assert (ledger["kernel_ns"] - before["kernel_ns"]) / 1e9 == pytest.approx(
        kernel_s, rel=TOTAL_TOLERANCE)
    assert 0.8 * ledger["kernel_ns"] < ledger["sampled_ns"] < ledger["kernel_ns"]
    bpf.profctl("stop")
    assert_adds_up(bpf, workload.pid)
    workload.finish()


def test_a_parallel_build_is_attributed(bpf):
    (bpf.directory / "Makefile").write_text(MAKEFILE)
    (bpf.directory / "small.c").write_text("int twice(int n) { return 2 * n; }\n")
    (bpf.directory / "large.cc").write_text(cxx_source(fewer(3)))
    result = bpf.profd("run", "-o", "build.msgpack", "--", "bash", "-c", "make -rs -j4 && times")
    stacks = bpf.saved_stacks("build.msgpack")
    assert stacks.total / DEFAULT_HZ == pytest.approx(
        procfs.seconds_of_times(result.stdout), rel=TOTAL_TOLERANCE, abs=0.02)
    whole = stacks.sampled - stacks.through(TRUNCATED)
    assert whole >= nearly_all(0.95) * stacks.total, result.stderr
    assert stacks.through("toplev::main") >= 0.4 * stacks.total, stacks


def test_without_rights_a_high_rate_is_capped_and_says_so(restricted):
    workload = restricted.workload("shares")
    restricted.profile(workload, 0.5, "--rate", 5000)
    ledger = restricted.ledger(workload.pid)
    assert ledger["engine"].startswith("signal")
    assert any(f"tick, {TICK_HZ} Hz" in note and "CAP_BPF" in note for note in ledger["notes"])
    assert ledger["sampled_ns"] > nearly_all(0.9) * ledger["kernel_ns"]


@pytest.mark.parametrize("option", ["--engine bpf", "--kernel"])
def test_without_rights_bpf_is_refused_with_the_remedy(restricted, option):
    workload = restricted.workload("shares")
    phrases = f"{option} needs BPF", "lacks CAP_BPF and CAP_PERFMON", "sudo"
    assert_refused(restricted.profd("attach", workload.pid, *option.split(), check=False), *phrases)
    assert_refused(restricted.profd("run", *option.split(), "--", "echo", check=False), *phrases)


@pytest.mark.parametrize("dropped, phrase", [("-perfmon", "lacks CAP_PERFMON:"),
                                             ("-bpf", "lacks CAP_BPF:")])
def test_the_missing_capability_is_named(bpf, dropped, phrase):
    assert_refused(bpf.run("setpriv", f"--bounding-set=-sys_admin,{dropped}", bpf.program("profd"),
                           "run", "--engine", "bpf", "--", "echo", check=False), phrase)


def test_a_filter_on_profd_itself_is_named_and_auto_does_without(bpf):
    denied = ("--deny-kernel-sampling", bpf.program("profd"), "run", "-o", "out.msgpack")
    assert_refused(bpf.run(*denied, "--engine", "bpf", "--", "echo", check=False), "seccomp")
    assert "capped" in bpf.run(*denied, "--rate", 5000, "--", "true").stderr


def test_auto_turns_to_signals_when_the_programs_cannot_load(bpf):
    workload = bpf.workload("shares")
    hidden = ("unshare", "--mount", "sh", "-ec",
              'mount --bind /etc/passwd /sys/kernel/btf/vmlinux; exec "$@"', "sh",
              bpf.program("profd"), "attach", workload.pid, "-d", "300ms", "-o", "out.msgpack")
    assert_refused(bpf.run(*hidden, "--engine", "bpf", check=False), "refused profd's BPF programs")
    summary = " ".join(bpf.run(*hidden, "--rate", 5000).stderr.split())
    assert "signal (SIGPROF)" in summary and "BPF was called for" in summary
    assert bpf.saved_stacks("out.msgpack").through("run_rounds") > 0


@pytest.mark.parametrize("arguments, status, phrase", [
    (["1", "--all"], 2, "only one of"),
    (["--unit", "a", "--cgroup", "/b"], 2, "only one of"),
    (["--cgroup", "x" * 600], 2, "1 to 511 bytes"),
    (["--unit", "a", "--engine", "signal", "-d", "1s"], 1, "leave out --engine signal"),
])
def test_options_that_do_not_go_together(restricted, arguments, status, phrase):
    assert_refused(restricted.profd("attach", *arguments, check=False), phrase, status=status)


def test_bpf_names_the_signal_engines_agent(bpf):
    """A hand-over is too brief to test, so another profd keeps the agent busy."""
    workload = bpf.workload("recursion", 5000)
    bpf.profd("attach", workload.pid, "--engine", "signal")
    workload.step("done")
    other = bpf.spawn(*bpf.profd_command("attach", workload.pid, "--engine", "bpf", "--rate", 2000,
                                         "-d", "2s", "-o", "outer.msgpack"))
    while other.poll() is None:
        workload.step("done")
    assert bpf.saved_stacks("outer.msgpack").leaf("[profd]")
