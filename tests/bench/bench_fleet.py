"""What a scrape and a push cost, and what loading libcurl only on demand saves."""

import statistics
import time

import msgpack

from bench.bench_cost import cost_of_perf
from bench.bench_reading import cost, generate
from harness import procfs
from harness.fleet import Fleet
from harness.programs import python3
from harness.pyroscope import Pyroscope
from harness.sandbox import BUILD, Sandbox

SECONDS = 10  # Parca's default
STACKS = (2_000, 200_000)


def start_up(bench):
    profd = bench.sandbox.program("profd")
    our_s, curl_s = (statistics.median(cost(bench.sandbox, "env", preload, profd, "--version")[0]
                                       for _ in range(50))
                     for preload in ("LD_PRELOAD=", "LD_PRELOAD=libcurl.so.4"))
    bench.figure("--version, CPU that libcurl would add", (curl_s - our_s) * 1e3, "ms")


def scrape(bench):
    seconds = SECONDS * bench.scale
    with Sandbox() as sandbox:
        fleet = Fleet(sandbox).add_http().start()
        sandbox.attach(python3(sandbox))
        fleet.profile("profile?seconds=1")
        start_s, sent_s = procfs.cpu_seconds(fleet.daemon.pid), time.monotonic()
        assert fleet.get(f"/debug/pprof/profile?seconds={seconds}").status == 200
        late_s = time.monotonic() - sent_s - seconds
        scrape_s = procfs.cpu_seconds(fleet.daemon.pid) - start_s
        for _ in range(200):
            fleet.get("/metrics")
        metrics_s = (procfs.cpu_seconds(fleet.daemon.pid) - start_s - scrape_s) / 200
    bench.ratio(f"python3, CPU to sample and serve {seconds:g} s", scrape_s, "perf",
                cost_of_perf(python3, seconds).cpu_s, "s", 1 / 2)
    bench.figure("the reply comes after those seconds by", late_s * 1e3, "ms")
    bench.figure("/metrics, CPU", metrics_s * 1e3, "ms")


def push(bench, stacks):
    sandbox = bench.sandbox
    generate(sandbox, stacks, "large.pb.gz")
    window = sandbox.saved_snapshot("large.msgpack")
    window["recording"]["start_unix_ns"] = time.time_ns() - window["recording"]["duration_ns"]
    (sandbox.directory / "window").write_bytes(msgpack.packb(window))
    with Pyroscope() as server:
        fleet = Fleet(sandbox).add_push(server.url)
        del fleet.sections["history"]
        our_ns = sandbox.run(BUILD / "oracle/push_snapshot", fleet.write(), "window",
                             timeout=600).stdout
    assert sum(each.profile.total("cpu") for each in server.pushes) == \
        sum(window["nodes"]["self_ns"])
    go_s, _ = cost(sandbox, "go", "tool", "pprof", "-symbolize=none", "-proto", "large.pb.gz")
    bench.ratio(f"{stacks:,} stacks into {len(server.pushes)} parcels, CPU", int(our_ns) / 1e9,
                "pprof -proto", go_s, "s", 1 / 2)


def run(bench):
    start_up(bench)
    scrape(bench)
    for stacks in STACKS:
        push(bench, stacks)
