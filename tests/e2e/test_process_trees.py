"""Descendants are followed through fork and exec."""

import pytest

from harness import procfs, traces
from harness.accounts import TOTAL_TOLERANCE, assert_adds_up
from harness.programs import cxx_source
from harness.services import Nginx, Postgres

DEFAULT_HZ = 250
MAKEFILE = """
all: a.o b.o c.o
a.o b.o c.o: source.cc
\tg++ -O2 -c -o $@ $<
"""


def test_a_parallel_build(box):
    (box.directory / "Makefile").write_text(MAKEFILE)
    (box.directory / "source.cc").write_text(cxx_source(3))
    # `times` prints the kernel's figures for the shell, and for its descendants.
    result = box.profd("run", "-o", "profile.msgpack", "--", "bash", "-c", "make -rs -j3 && times")
    assert len({(box.directory / f"{name}.o").read_bytes() for name in "abc"}) == 1

    kernel_s = procfs.seconds_of_times(result.stdout)
    stacks = box.saved_stacks("profile.msgpack")
    assert stacks.total / DEFAULT_HZ == pytest.approx(kernel_s, rel=TOTAL_TOLERANCE, abs=0.02)
    assert stacks.through("toplev::main") >= 0.7 * stacks.total, stacks


def test_nginx_across_a_reload(tree_box):
    def compressing():
        return tree_box.folded().through("ngx_process_events_and_timers", "deflate")

    with Nginx() as nginx:
        tree_box.profd("attach", nginx.pid, "--children")
        with nginx.under_load():
            procfs.wait_until(lambda: compressing() >= 50, "samples of the first workers")
        nginx.reload()
        before = compressing()
        with nginx.under_load():
            procfs.wait_until(lambda: compressing() >= before + 50, "samples of the new workers")
            tree_box.profctl("detach")
        assert [traces.timer_count(worker) for worker in nginx.workers()] == [0, 0]
    assert tree_box.ledger(nginx.pid)["process_count"] == 5
    assert_adds_up(tree_box, nginx.pid)


def test_all_pids_of_nginx_in_one_step(tree_box):
    with Nginx() as nginx:
        procfs.wait_until(lambda: len(nginx.workers()) == 2, "the workers")
        text = tree_box.profd("attach", *nginx.workers(), nginx.pid, "-d", "0.2").stderr
        assert f"nginx (pid {nginx.pid}) and 2 more processes" in text
        assert tree_box.profd("attach", *nginx.workers(), "-d", "0.2", check=False).returncode == 2


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def test_the_backends_of_postgresql(tree_box, postgres):
    tree_box.profd("attach", postgres.pid, "--children")
    for _ in range(3):
        postgres.exercise()
    tree_box.profctl("detach")
    stacks = assert_adds_up(tree_box, postgres.pid)
    assert stacks.through("PostgresMain") >= 0.7 * stacks.total, stacks
    postgres.exercise()
