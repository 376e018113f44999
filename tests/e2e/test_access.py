"""Who may connect, and who may profile what. The users are ids that no account has."""

import os
import shutil
import stat

import pytest

from harness import procfs
from harness.refusal import assert_refused
from harness.users import ALICE, BOB, TEAM, as_user

AS_ALICE = f"os.setgid({ALICE}); os.setuid({ALICE})"


def test_the_socket_is_private_whatever_its_mode(machine):
    machine.sandbox.serve()
    assert_refused(machine.run(ALICE, "profctl", "status"), "private to another user")
    machine.sandbox.socket.chmod(0o666)
    assert_refused(machine.run(ALICE, "profctl", "status"), f"not open to user {ALICE}")


def test_a_group_may_be_admitted(machine):
    machine.sandbox.serve("--allow-group", TEAM)
    status = machine.sandbox.socket.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_gid) == (0o660, TEAM)
    assert machine.run(ALICE, "profctl", "status", groups=TEAM).returncode == 0
    machine.sandbox.socket.chmod(0o666)
    assert_refused(machine.run(BOB, "profctl", "status"), "not open to user")
    assert_refused(machine.run(BOB, "profd", "serve", "--allow-all"), "only root")


def test_another_users_daemon_is_not_trusted(machine):
    sandbox = machine.sandbox
    sandbox.spawn(*as_user(ALICE), "./profd", "serve")
    procfs.wait_until(sandbox.daemon_pid, "the daemon")
    assert machine.run(ALICE, "profctl", "status").returncode == 0
    assert_refused(sandbox.profctl("status", check=False), f"belongs to user {ALICE}")


def test_users_of_a_shared_daemon_have_only_their_own_targets(shared):
    hers, his, roots = (shared.process(*as_user(uid)).pid for uid in (ALICE, BOB, 0))
    for uid, pid in ((ALICE, hers), (BOB, his), (0, roots)):
        assert shared.run(uid, "profd", "attach", pid).returncode == 0
    assert (shared.pids(ALICE), shared.pids(BOB)) == ({hers}, {his})
    assert shared.pids(0) == {hers, his, roots}

    uid = shared.sandbox.ledger(his)["uid"]
    assert uid not in shared.run(ALICE, "profctl", "list").stdout
    assert_refused(shared.run(ALICE, "profctl", "dump", "--recording", uid), "no recording")
    for command in ("dump", "start", "stop", "reset", "detach", "status", "list"):
        assert_refused(shared.run(ALICE, "profctl", command, "--pid", his), "is not attached")
    assert_refused(shared.run(ALICE, "profd", "attach", his), "another user")
    assert_refused(shared.run(ALICE, "profctl", "shutdown"), "only root")
    assert shared.run(ALICE, "profctl", "detach", "--all").returncode == 0
    assert shared.run(ALICE, "profctl", "dump", "-o", "hers.msgpack").returncode == 0
    assert (shared.sandbox.directory / "hers.msgpack").stat().st_uid == ALICE
    assert [shared.sandbox.status(pid)["state"] for pid in (hers, his, roots)] == [
        "detached", "sampling", "sampling"]


def test_roots_recordings_of_a_users_process_stay_roots(shared):
    pid = shared.process(*as_user(ALICE)).pid
    shared.sandbox.profd("attach", pid, "--title", "secret")
    shared.sandbox.profctl("detach")
    assert shared.run(ALICE, "profd", "attach", pid).returncode == 0
    assert "secret" not in shared.run(ALICE, "profctl", "list").stdout


@pytest.mark.parametrize("setup, phrase", [
    (f"os.setgid({BOB}); os.setuid({BOB}); prctl(4, 1)", "belongs to another user"),
    (f"os.setgid({ALICE}); os.setresuid({ALICE}, {ALICE}, 0); prctl(4, 1)", "saved 0"),
    (f"os.setgid({TEAM}); os.setuid({ALICE}); prctl(4, 1)", "another group"),
    (f"prctl(8, 1); {AS_ALICE}; prctl(4, 1)", "capabilities that you lack"),
    (f"{AS_ALICE}; prctl(4, 0)", "not dumpable"),
], ids=["user", "saved", "group", "capabilities", "dumpable"])
def test_a_shared_daemon_refuses_as_the_kernel_does(shared, setup, phrase):
    pid = shared.process(setup=setup).pid  # prctl 4 is SET_DUMPABLE, and 8 SET_KEEPCAPS
    assert_refused(shared.run(ALICE, "profd", "attach", pid), phrase, "sudo")
    assert_refused(shared.run(ALICE, "profd", "attach", pid, "-d", 1), phrase, "sudo")
    doctor = shared.run(ALICE, "profd", "doctor", pid)
    assert doctor.returncode == 1 and phrase in doctor.stdout
    assert shared.pids(0) == set()
    shared.sandbox.profd("attach", pid)


def test_a_new_recording_checks_the_rights_again(shared):
    target = shared.process(*as_user(ALICE))
    assert shared.run(ALICE, "profd", "attach", target.pid, "--paused").returncode == 0
    os.write(target.process.stdin.fileno(), b"prctl(4, 0); print('done', flush=True)\n")
    target.expect("done")
    assert_refused(shared.run(ALICE, "profctl", "start"), "not dumpable")


def test_a_set_uid_program_that_a_target_runs_is_not_sampled(shared):
    sandbox = shared.sandbox
    if os.statvfs(sandbox.directory).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary directory is mounted nosuid")
    program = shutil.copy(sandbox.program("shares"), sandbox.directory)
    os.chown(program, BOB, ALICE)
    os.chmod(program, 0o4750)
    target = shared.process(*as_user(ALICE))
    assert shared.run(ALICE, "profd", "attach", target.pid).returncode == 0
    os.write(target.process.stdin.fileno(), b"os.execl('shares', 'shares')\n")
    target.expect("ready")
    assert procfs.fields(target.pid)["Uid"].split()[1] == str(BOB)
    target.run_for(0.3)
    stacks = shared.run(ALICE, "profctl", "dump", "--format", "folded").stdout
    assert "[unsampled]" in stacks and "sixty" not in stacks
    target.finish()


def test_a_user_namespace_belongs_to_its_maker(shared):
    unshare = (*as_user(ALICE), "unshare", "--map-root-user")
    shared.require(*unshare)
    pid = shared.process(*unshare).pid
    assert_refused(shared.run(BOB, "profd", "attach", pid), "another user")
    assert shared.run(ALICE, "profd", "attach", pid).returncode == 0


@pytest.mark.parametrize("confinement, phrase", [
    (("unshare", "--pid", "--fork"), "another PID or user namespace"),
    (("unshare", "--map-root-user"), "another PID or user namespace"),
    (("setpriv", "--bounding-set=-sys_ptrace"), "without CAP_SYS_PTRACE"),
], ids=["pid", "user", "capability"])
def test_a_confined_client_is_turned_away(shared, confinement, phrase):
    shared.require(*confinement)
    assert_refused(shared.sandbox.run(*confinement, "./profctl", "status", check=False), phrase)


def test_root_without_the_capability_is_told_so(machine):
    pid = machine.process(*as_user(ALICE)).pid
    result = machine.sandbox.run("setpriv", "--bounding-set=-sys_ptrace", "./profd", "attach", pid,
                                 "-d", 1, check=False)
    assert_refused(result, "--cap-add SYS_PTRACE")


def test_the_default_sockets(machine):
    output = machine.with_empty_run_and_tmp(f"""
        show() {{ alice ./profd serve & await alice ./profctl status; stat -c '%n %a' "$1" "$1"/*k
                  alice ./profctl shutdown; wait; }}
        show /tmp/profd-{ALICE}
        install -d -o {ALICE} /run/user/{ALICE} /run/hers
        show /run/user/{ALICE}/profd
        export XDG_RUNTIME_DIR=/run/hers
        show /run/hers/profd
        ./profd serve --allow-all & await alice ./profctl status
        alice ./profctl status; ./profctl shutdown""")
    for directory in (f"/tmp/profd-{ALICE}", f"/run/user/{ALICE}/profd", "/run/hers/profd"):
        assert f"{directory} 700\n{directory}/profd.sock 600\n" in output
    assert ", on /run/profd/profd.sock" in output


def test_a_directory_that_someone_else_prepared_is_refused(machine):
    output = machine.with_empty_run_and_tmp(f"""
        install -d -m 777 -o {BOB} /tmp/profd-{ALICE}
        alice ./profd serve || echo "status $?" """)
    assert "not a directory that only you can write to" in output and "status 1" in output


def test_a_user_is_told_that_roots_daemon_takes_sudo(machine):
    output = machine.with_empty_run_and_tmp("""
        alice ./profctl status || true
        ./profd serve 2>/dev/null & await ./profctl status
        alice ./profctl status || true
        ./profctl shutdown 2>/dev/null""")
    assert ["use sudo" in line for line in output.splitlines()] == [False, True], output
