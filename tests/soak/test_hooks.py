"""The heap hooks go in and out 4,000 times and outlive 400 kills of profd, under each allocator;
servers and runtimes take 100 cycles with them."""

import random

import pytest

from harness import heap
from harness.fragile import cycle, kill_daemon_at_random
from harness.heap import ALLOCATORS
from harness.sandbox import PYTHON, WORKLOAD_SOURCES
from harness.services import Nginx, Postgres, Redis

CASES = 2 * len(ALLOCATORS)
INTERVALS = (1, 4096, 512 << 10)
CYCLES = 100


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_heap_cycles_and_kills(box, allocator, scaled, record_property):
    workload = heap.start_storm(box, env=ALLOCATORS[allocator])
    chance = random.Random()
    kills, cycles = scaled(400 / CASES), scaled(4000 / CASES)
    for _ in range(kills):
        kill_daemon_at_random(box, workload, chance, heap=chance.choice(INTERVALS))
    box.serve()
    for _ in range(cycles):
        cycle(box, workload, heap=chance.choice(INTERVALS))
    workload.finish()
    record_property("kills", kills)
    record_property("cycles", cycles)


@pytest.mark.parametrize("server", [Redis, Nginx, Postgres])
def test_heap_server(privileged, server, scaled, record_property):
    privileged.serve()
    with server() as service, privileged.connect() as client:
        with service.under_load():
            for _ in range(scaled(CYCLES)):
                client.cycle(service.pid, 10, children=True, heap=16384)
        service.exercise()
    record_property("cycles", scaled(CYCLES))


@pytest.mark.parametrize("runtime, script", [
    (PYTHON, "records.py"), ("node", "records.js"), ("java", "Records.java")])
def test_heap_runtime(restricted, runtime, script, scaled, record_property):
    restricted.serve()
    workload = restricted.converse(runtime, restricted.reachable(WORKLOAD_SOURCES / script))
    for _ in range(scaled(CYCLES)):
        cycle(restricted, workload, 10, heap=16384)
    workload.finish()
    record_property("cycles", scaled(CYCLES))
