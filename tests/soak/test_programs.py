"""Servers and language runtimes take 100 cycles under load, with no failed request or changed
result."""

import pytest

from harness.fragile import cycle
from harness.sandbox import PYTHON, WORKLOAD_SOURCES
from harness.services import Nginx, Postgres, Redis

CYCLES = 100
SAMPLES = 10

SCRIPTS = {"python3": (PYTHON, "records.py"), "node": ("node", "records.js"),
           "java": ("java", "Records.java")}


@pytest.mark.parametrize("server", [Redis, Nginx, Postgres])
def test_server(tree_box, server, scaled, record_property):
    tree_box.serve()
    with server() as service, tree_box.connect() as client:
        with service.under_load():
            for _ in range(scaled(CYCLES)):
                client.cycle(service.pid, SAMPLES, children=True)
        service.exercise()
    record_property("cycles", scaled(CYCLES))


@pytest.mark.parametrize("name", [*SCRIPTS, "goroutines", "rust_threads"])
def test_runtime(box, name, scaled, record_property):
    box.serve()
    if name in SCRIPTS:
        runtime, script = SCRIPTS[name]
        workload = box.converse(runtime, box.reachable(WORKLOAD_SOURCES / script))
    else:
        workload = box.workload(name)
    for _ in range(scaled(CYCLES)):
        cycle(box, workload, SAMPLES)
    workload.finish()
    record_property("cycles", scaled(CYCLES))
