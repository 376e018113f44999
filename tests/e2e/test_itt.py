"""The ITT collector, with a program that links Intel's own client."""

import shutil

import pytest

from harness.annotations import Annotations
from harness.sandbox import BUILD

COLLECTOR = BUILD / "libprofd-itt.so"
WORK = [("load", "interval"), ("outer", "interval"), ("inner", "interval"), ("tick", "instant"),
        ("tick", "instant"), ("request", "interval"), ("request", "interval"),
        ("example", "interval"), ("note", "instant"), ("help", "interval")]
SHOW = ("sh", "-c", 'echo "$INTEL_LIBITTNOTIFY64"')


@pytest.fixture
def client(sandbox):
    if not sandbox.program("itt_client").exists():
        pytest.skip("needs micromamba, to fetch ittapi-static from conda-forge")
    return sandbox.program("itt_client")


def check(found, expected):
    assert [(marker.name, marker.kind) for marker in found.markers()] == expected
    (inner,), (outer,), (load,) = (found.markers(name=name) for name in ("inner", "outer", "load"))
    assert 20e6 <= inner.duration_ns <= outer.duration_ns
    assert outer.time_ns < load.time_ns + load.duration_ns < inner.time_ns
    assert inner.thread["name"] == "boss"
    assert found.markers(name="help")[0].thread["name"] == "helper with a long name"


def test_run(sandbox, client):
    sandbox.profd("run", "-o", "itt.msgpack", "--", client)
    check(Annotations(sandbox.saved_snapshot("itt.msgpack")), [("very first", "interval"), *WORK])


def test_late_attach(sandbox, client):
    workload = sandbox.converse(client, "wait", env={"INTEL_LIBITTNOTIFY64": str(COLLECTOR)})
    sandbox.profd("attach", workload.pid)
    workload.finish()
    check(Annotations(sandbox.snapshot()), WORK)


def test_another_collector_is_left_in_place(sandbox):
    shown = sandbox.profd("run", "--", *SHOW, env={"INTEL_LIBITTNOTIFY64": "/opt/other.so"})
    assert shown.stdout == "/opt/other.so\n"


def test_the_installed_collector_is_found(sandbox):
    for file, folder in ((sandbox.program("profd"), "bin"), (COLLECTOR, "lib/profd")):
        (sandbox.directory / folder).mkdir(parents=True)
        installed = shutil.copy(file, sandbox.directory / folder)
    assert sandbox.run("bin/profd", "run", "--", *SHOW).stdout == f"{installed}\n"
