"""Under a root daemon, BPF shows a user no more than the kernel would."""

import os
import shutil
from pathlib import Path

import pytest

from harness.accounts import assert_adds_up, lost_ns, process_rows
from harness.refusal import assert_refused
from harness.users import ALICE, BOB, as_user

OPTIONS = ("--engine", "bpf", "--children", "--rate", 2000)
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
pytestmark = pytest.mark.usefixtures("bpf")


def alices_profile_of(shared, change):
    """Her shell runs a copy of `churn` a hundred times, after `change` was made to that file."""
    box = shared.sandbox
    if os.statvfs(box.directory).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary directory is mounted nosuid")
    change(shutil.copy(box.program("churn"), box.directory / "program"))
    shell = box.converse(*as_user(ALICE), "sh", "-c", """echo ready; read go
        for i in $(seq 100); do ./program once secret; done; echo done; read go""")
    assert shared.run(ALICE, "profd", "attach", shell.pid, *OPTIONS).returncode == 0
    shell.step("done")
    box.profctl("stop")
    return assert_adds_up(box, shell.pid), box.ledger(shell.pid)


def commands(shared):
    return {row["command"] for row in process_rows(shared.sandbox.snapshot())}


def test_her_own_short_children_are_shown(shared):
    stacks, ledger = alices_profile_of(shared, lambda path: None)
    assert stacks.through("main", "brief") > 150
    assert "./program once secret" in commands(shared)
    assert lost_ns(ledger, "unsampled", "permission") < 0.05 * ledger["kernel_ns"]


def set_id(uid, gid, mode):
    return lambda path: (os.chown(path, uid, gid), os.chmod(path, mode))


def grant_capability(path):
    # Revision 2, effective, with CAP_NET_BIND_SERVICE permitted.
    os.setxattr(path, "security.capability", bytes([1, 0, 0, 2, 0, 4]) + bytes(14))


@pytest.mark.parametrize("change", [set_id(BOB, 0, 0o4755), set_id(0, BOB, 0o2755),
                                    set_id(0, 0, 0o711), grant_capability],
                         ids=["set-uid", "set-gid", "unreadable", "capability"])
def test_short_children_that_she_may_not_trace_give_no_stack(shared, change):
    stacks, ledger = alices_profile_of(shared, change)
    assert stacks.through("brief") == 0
    assert "./program once secret" not in commands(shared)
    assert lost_ns(ledger, "unsampled", "no permission") > 0.08e9


def test_stacks_stop_while_a_process_is_not_dumpable(shared):
    box = shared.sandbox
    process = shared.process(*as_user(ALICE), setup="import zlib")
    assert shared.run(ALICE, "profd", "attach", process.pid, *OPTIONS).returncode == 0
    process.process.stdin.write(
        b"prctl(4, 0); zlib.compress(os.urandom(4 << 20)); prctl(4, 1)\n"
        b"zlib.crc32(bytes(400 << 20)); print('done', flush=True)\n")
    process.process.stdin.flush()
    process.expect("done")
    stacks = box.folded()
    assert stacks.through("deflate") == 0 and stacks.through("crc32_z") > 0, stacks
    assert lost_ns(box.ledger(process.pid), "unsampled", "no permission") > 0


def test_kernel_frames_are_not_for_her(shared):
    if int(PARANOID.read_text()) <= 1:
        pytest.skip("kernel.perf_event_paranoid lets every user see kernel stacks here")
    pid = shared.process(*as_user(ALICE)).pid
    phrases = f"does not let user {ALICE} see its stacks", "perf_event_paranoid"
    assert_refused(shared.run(ALICE, "profd", "attach", pid, "--kernel"), *phrases)
    assert shared.run(ALICE, "profd", "attach", pid, "--paused").returncode == 0
    assert_refused(shared.run(ALICE, "profctl", "start", "--kernel"), *phrases)


def test_an_ordinary_user_with_the_two_capabilities_can_use_bpf(machine):
    if int(PARANOID.read_text()) > 2:
        pytest.skip("with kernel.perf_event_paranoid above 2, Debian's kernels take CAP_SYS_ADMIN")
    box = machine.sandbox
    shutil.copy(box.program("churn"), box.directory)
    box.run(*as_user(ALICE), "--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon", "./profd",
            "run", *OPTIONS, "-o", "hers.msgpack", "--", "./churn", "execs", 100, input="\n")
    assert box.saved_stacks("hers.msgpack").through("main", "brief") > 150
