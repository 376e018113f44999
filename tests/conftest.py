"""Fixtures. Each sandbox has a socket and a directory of its own, and ends what it started."""

import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import kernel_objects, procfs  # noqa: E402
from harness.sandbox import IS_ROOT, Sandbox  # noqa: E402
from harness.users import Machine, yama_scope  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def default_signals():
    """A background job, or nohup, ignores these, and every child would. Exec resets a handler."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def sandbox():
    """Runs everything as the user who runs the tests."""
    with Sandbox() as box:
        yield box


@pytest.fixture
def restricted():
    """Runs everything as an ordinary user, and denies profd bpf and perf_event_open."""
    with Sandbox(restricted=True) as box:
        yield box


@pytest.fixture
def privileged(sandbox):
    if not IS_ROOT:
        pytest.skip("needs root")
    return sandbox


@pytest.fixture(params=["privileged", "restricted"])
def box(request):
    """Runs a test twice: with every engine permitted, and with signals alone."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def tree_box(box):
    """`box`, for a test that attaches to the children of a running process."""
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    if box.restricted and yama.exists() and yama.read_text().strip() != "0":
        pytest.skip("Yama keeps an ordinary user from tracing another process's children")
    return box


@pytest.fixture
def daemon(sandbox):
    """`profd serve` on the socket of `sandbox`."""
    return sandbox.serve()


@pytest.fixture
def machine(privileged):
    if not int(procfs.fields("self")["CapEff"], 16) >> 19 & 1:
        pytest.skip("needs CAP_SYS_PTRACE")
    return Machine(privileged)


@pytest.fixture
def shared(machine):
    if yama_scope():
        pytest.skip("Yama keeps ordinary users from attaching")
    machine.sandbox.serve("--allow-all")
    return machine


@pytest.fixture
def bpf(privileged):
    """`privileged`, where BPF can be used."""
    if obstacle := kernel_objects.obstacle():
        pytest.skip(obstacle)
    return privileged
