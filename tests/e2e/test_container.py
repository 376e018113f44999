"""profd in and around a locked-down container: own user, PID and mount namespaces, no
capabilities, a read-only root, and a seccomp allow-list without bpf and perf_event_open."""

import json
import re

import pytest

from harness import procfs
from harness.accounts import assert_adds_up, uses_bpf
from harness.folded import Folded
from harness.sandbox import PYTHON, ROOT
from harness.tolerance import assert_share

pytest.importorskip("seccomp")

NAMESPACES = ["--user", "--pid", "--mount"]
# An image has neither these variables, nor anywhere to put what they name.
BARE = ["env", "-u", "PROFD_SOCKET", "-u", "TMPDIR"]


class Container:
    def __init__(self, sandbox, denied=""):
        self.sandbox, self.denied = sandbox, denied
        self.runtime = [PYTHON, sandbox.reachable(ROOT / "tests/harness/contained.py")]
        self.profd, self.profctl = sandbox.program("profd"), sandbox.program("profctl")
        self.launch = sandbox.program("launch")
        if sandbox.run("unshare", *NAMESPACES, "--map-root-user", "--fork", "--mount-proc", "true",
                       check=False).returncode:
            pytest.skip("needs user namespaces")

    def start(self, *command):
        """Runs a workload as process 1, and sets `pid` to what the host calls it."""
        workload = self.sandbox.converse(*BARE, "unshare", *NAMESPACES, "--map-root-user", "--fork",
                                         *self.runtime, "create", self.denied, *command)
        workload.pid = self.pid = procfs.children(workload.pid)[0]
        return workload

    def enter(self, *command, **options):
        """As `docker exec` does: the filter is the same, but is installed anew."""
        return self.sandbox.run(*BARE, "nsenter", "--target", self.pid, *NAMESPACES,
                                "--preserve-credentials", *self.runtime, "enter", self.denied,
                                *command, **options)

    def start_shares(self):
        return self.start(self.launch, self.sandbox.program("shares"))

    def saved_stacks(self, summary):
        path = re.search(r"Saved in\s+(\S+)", summary)[1]
        assert path.startswith("/dev/shm/")
        return Folded(self.enter(self.profctl, "convert", path, "--format", "folded").stdout)


def assert_full(stacks):
    assert stacks.sampled >= 0.8 * stacks.total > 50
    assert stacks.through("main") >= 0.99 * stacks.sampled
    assert_share(stacks.through("sixty"), stacks.sampled, 0.6)


def test_attach_works_inside(restricted):
    container = Container(restricted)
    workload = container.start_shares()
    status = procfs.fields(container.pid)
    assert int(status["CapEff"], 16) == 0 and status["Seccomp"] == "2"
    assert container.enter("touch", "/tmp/file", check=False).returncode != 0

    container.enter(container.profd, "attach", 1)
    workload.run_for(0.8)
    container.enter(container.profctl, "stop")
    assert_full(Folded(container.enter(container.profctl, "dump", "--format", "folded").stdout))
    ledger = json.loads(container.enter(container.profctl, "list", "--json").stdout)
    assert not uses_bpf(ledger["recordings"][0])
    container.enter(container.profctl, "shutdown")

    summary = container.enter(container.profd, "attach", 1, "-d", "0.5").stderr
    assert container.saved_stacks(summary).through("sixty") > 0
    assert "can be sampled" in container.enter(container.profd, "doctor", 1).stdout
    workload.finish()


def test_run_works_inside(restricted):
    container = Container(restricted)
    container.start("sh", "-c", "echo ready; read line")
    work = "import time\nwhile time.process_time() < 0.8: sorted(range(999), key=str)"
    summary = container.enter(container.profd, "run", "--", "sh", "-c", '"$0" -c "$1"; true',
                              PYTHON, work).stderr
    stacks = container.saved_stacks(summary)
    assert stacks.sampled >= 0.8 * stacks.total
    assert stacks.through("Py_BytesMain") >= 0.95 * stacks.sampled


def test_a_missing_call_is_named(restricted):
    container = Container(restricted, denied="timer_create")
    workload = container.start_shares()
    refusal = container.enter(container.profd, "attach", 1, "-d", "1", check=False)
    assert refusal.returncode == 1 and "forbids the agent's timer_create" in refusal.stderr
    assert "forbids timer_create" in container.enter(container.profd, "doctor").stdout
    workload.finish()


def test_the_host_reads_the_filter_and_uses_signals(privileged):
    workload = Container(privileged).start_shares()
    assert_full(privileged.profile(workload, 0.8, "--engine", "signal"))
    assert_adds_up(privileged, workload.pid)


def test_an_ordinary_user_on_the_host_is_sent_inside(restricted):
    workload = Container(restricted).start_shares()
    refusal = restricted.profd("attach", workload.pid, check=False)
    assert refusal.returncode == 1 and "docker exec" in refusal.stderr
    workload.finish()
