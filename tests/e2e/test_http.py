"""The HTTP endpoints, with the real `go tool pprof` and promtool among their clients."""

import contextlib
import os
import random
import re
import signal
import socket
import struct
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import procfs
from harness.fleet import TOKEN, Fleet, basic
from harness.pprof import Pprof, stacks_of
from harness.sandbox import BUILD
from harness.tolerance import assert_share, assert_sixty_thirty_ten

AUTHORIZED = f"Authorization: Bearer {TOKEN}\r\n"


@pytest.fixture
def fleet(sandbox):
    return Fleet(sandbox).add_http()


def go_pprof(fleet, path, *options, token=TOKEN, **run):
    url = "http://profd:{}@{}:{}/debug/pprof/{}".format(token, *fleet.address, path)
    return fleet.sandbox.run("go", "tool", "pprof", *options, url, **run)


def connect(fleet, text=""):
    connection = socket.create_connection(fleet.address, procfs.PATIENCE_S)
    connection.sendall(text.encode())
    return connection


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        try:
            return stream.read()
        except ConnectionResetError:
            return b""


def internet_sockets(pid):
    """The local addresses, as the kernel writes them."""
    own = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(os.readlink(fd))
    rows = [row.split() for table in Path(f"/proc/{pid}/net").glob("tcp*")
            for row in table.read_text().splitlines()[1:]]
    return [row[1] for row in rows if f"socket:[{row[9]}]" in own]


def assert_holds_its_seconds(profile, *snapshots):
    """It has the recordings' samples of its time, but for one that is in flight at either end."""
    periods = [count for snapshot in snapshots
               for time_ns, count in zip(snapshot["samples"]["time_ns"],
                                         snapshot["samples"]["periods"])
               if 0 <= snapshot["recording"]["start_unix_ns"] + time_ns - profile.time_ns
               < profile.duration_ns]
    assert stacks_of("cpu", profile).sampled / profile.period == \
        pytest.approx(sum(periods), abs=2 * max(periods))


def test_go_tool_pprof_scrapes_across_windows(box):
    fleet = Fleet(box).add_http()
    fleet.add_service("web")
    fleet.start().wait_for_windows("web", 1)
    text = go_pprof(fleet, "profile", "-seconds=1", "-top", "-sample_index=samples").stdout
    through = {name: int(count) for count, name in re.findall(r"(\d+) +\S+%  (\w+)$", text, re.M)}
    assert "Duration: 1s" in text
    assert_share(through["sixty"], through["main"], 0.6)
    for path, token, message in (("heap", TOKEN, "heap = yes"), ("profile", "x", "give the token")):
        assert message in go_pprof(fleet, path, "-top", token=token, check=False).stderr
    assert TOKEN not in fleet.log


def test_a_scrape_does_not_walk_the_history(restricted):
    """That would cost more with each day. A folder that cannot be listed shows whether it does."""
    fleet = Fleet(restricted, window="100ms").add_http()
    fleet.add_service("web")
    fleet.start().wait_for_windows("web", 1)
    (fleet.directory / "closed").mkdir(mode=0)
    assert fleet.profile("profile?seconds=0.25").duration_ns == 250_000_000


def test_overlapping_requests_get_their_own_time_and_leave_the_recording_alone(fleet):
    workload = fleet.sandbox.workload("shares")
    fleet.start().sandbox.attach(workload)
    uid = fleet.sandbox.snapshot()["recording"]["uid"]
    asked = []
    for seconds in (1, 0.3, 0.6, 0.3):
        path = f"/debug/pprof/profile?seconds={seconds}"
        asked.append((seconds, time.time_ns(), fleet.ask(path)))
        workload.run_for(0.03)
    connect(fleet, f"GET /debug/pprof/profile?seconds=0.1 HTTP/1.1\r\n{AUTHORIZED}\r\n").close()
    replies = [Pprof(receive().body) for _, _, receive in asked]
    snapshot = fleet.sandbox.snapshot()
    assert snapshot["recording"]["uid"] == uid and snapshot["recording"]["running"]
    for (seconds, sent_ns, _), profile in zip(asked, replies):
        assert profile.duration_ns == seconds * 1e9 and profile.time_ns >= sent_ns
        assert_holds_its_seconds(profile, snapshot)
    assert_sixty_thirty_ten(stacks_of("samples", replies[0]))


def test_a_request_spans_a_new_recording(fleet):
    workload = fleet.sandbox.workload("shares")
    fleet.start().sandbox.attach(workload)
    receive = fleet.ask("/debug/pprof/profile?seconds=0.8")
    fleet.wait_for_metric("profd_http_pending_requests", 1)
    workload.run_for(0.05)
    first = fleet.sandbox.snapshot()["recording"]["uid"]
    fleet.sandbox.profctl("start")
    profile = Pprof(receive().body)
    assert_holds_its_seconds(profile, fleet.sandbox.snapshot("--recording", first),
                             fleet.sandbox.snapshot())


def test_choosing_the_target(fleet):
    fleet.start()
    assert b"nothing is being sampled" in fleet.get("/debug/pprof/profile").body
    first, second = fleet.sandbox.workload("shares"), fleet.sandbox.spawn("sleep", "600")
    fleet.sandbox.attach(first)
    fleet.sandbox.profd("attach", second.pid)
    assert b"choose one with pid=" in fleet.get("/debug/pprof/profile").body
    idle = fleet.profile(f"profile?seconds=0.1&pid={second.pid}")
    assert not stacks_of("cpu", idle).sampled
    fleet.sandbox.profctl("stop", "--pid", first.pid)
    first.finish()

    web, db = fleet.add_service("web"), fleet.add_service("db", mode="wall")
    fleet.reload()
    assert fleet.get("/debug/pprof/profile?seconds=0.001&service=db").status != 404
    fleet.wait_for_windows("web", 1), fleet.wait_for_windows("db", 1)
    for query, pids in (("", {web.pid, db.pid}), ("&service=db&metric=wall", {db.pid})):
        profile = fleet.profile("profile?seconds=0.4" + query)
        assert {sample.labels["pid"] for sample in profile.samples} == pids
        assert profile.types[-1] == ("wall" if query else "cpu")
    for query, status, message in (
            ("service=dbb", 404, "the config has web, db"), ("pid=1", 404, "profd attach 1"),
            (f"pid={web.pid}", 400, "service=web"), (f"pid={first.pid}", 409, "not being sampled"),
            ("service=web&metric=wall", 409, "mode = wall"),
            ("service=web&pid=1", 400, "not both")):
        reply = fleet.get("/debug/pprof/profile?seconds=3600&" + query)
        assert reply.status == status and message in reply.body.decode(), reply


@pytest.mark.parametrize("as_service", [True, False])
def test_the_heap_is_what_is_live_and_allocations_only_grow(fleet, as_service):
    if as_service:
        workload = fleet.add_service("web", "leaky", 8, 1 << 20, 16, heap="4K")
        fleet.start().wait_for_windows("web", 1)
    else:
        workload = fleet.sandbox.workload("leaky", 8, 1 << 20, 16)
        fleet.start().sandbox.profd("attach", workload.pid, "--heap=4K")
    before = Counter()
    for step in (1, 2, 3):
        workload.step("done")
        heap = fleet.profile("allocs")
        assert heap.default_type == "alloc_space"
        live, allocated = stacks_of("inuse_space", heap), stacks_of("alloc_space", heap)
        assert live.through("leak") == allocated.through("leak") == step * 8 << 20
        assert not live.through("churn") and allocated.through("churn") > step * 8 << 20
        now = Counter()
        for sample in heap.samples:
            now[sample.stack, *sample.labels.items()] += sample.values["alloc_space"]
        assert not before - now
        before = now
        if as_service:
            fleet.wait_for_windows("web", step % 2)
    assert re.search(r"24MB.* leak$", go_pprof(fleet, "heap", "-top").stdout, re.M)
    lately = fleet.profile("heap?seconds=0.05")
    assert (lately.total("alloc_space"), lately.total("inuse_space") >> 20) == (0, 24)


def test_earlier_time_without_a_stack_stays_out(fleet):
    workload = fleet.sandbox.workload("short_lived", "threads")
    fleet.start().sandbox.profd("attach", workload.pid, "--engine", "signal")
    workload.step()
    workload.run_for(0.3)
    workload.process.send_signal(signal.SIGSTOP)
    procfs.wait_until(lambda: "T" in procfs.fields(workload.pid)["State"], "the stop")
    assert fleet.sandbox.folded().through("[unsampled]") > 10
    assert fleet.profile("profile?seconds=0.3").total("cpu") < 20e6


def test_metrics_pass_promtool_and_match_the_history(fleet):
    workload = fleet.add_service("web")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fleet.add_push(f"http://127.0.0.1:{closed.getsockname()[1]}").start()
        fleet.wait_for_metric("profd_push_failures_total", 1)
        workload.finish()
        fleet.wait_for_metric('profd_service_trouble{service="web"}', 1)
        fleet.reload()  # by then the keeper has closed the last window
        fleet.wait_for_metric("profd_push_spool_profiles", len(fleet.files("web")))
        fleet.get("/metrics", headers={})
        metrics = fleet.metrics()
        fleet.sandbox.run("env", f"PATH={BUILD}/tools:{os.environ['PATH']}", "promtool", "check",
                          "metrics", input=fleet.get("/metrics").body.decode())
    windows = fleet.window_times("web")
    profiled = sum(value for name, value in metrics.items()
                   if name.startswith('profd_profiled_cpu_seconds_total{service="web"'))
    assert profiled == pytest.approx(sum(cpu_ns for _, cpu_ns in windows) / 1e9) and profiled > 0
    assert metrics['profd_windows_saved_total{service="web"}'] == len(windows)
    assert metrics["profd_push_spool_profiles"] == len(windows)
    assert metrics['profd_http_replies_total{code="401"}'] == 1
    assert 1 << 20 < metrics["process_resident_memory_bytes"] < 1 << 30


def test_it_is_off_by_default_and_then_on_loopback(fleet):
    section = fleet.sections.pop("http")
    assert internet_sockets(fleet.start().daemon.pid) == []
    for listen in (0, ":0", "LocalHost:0"):
        fleet.sections["http"] = {**section, "listen": listen}
        fleet.reload()
        assert internet_sockets(fleet.daemon.pid) == [f"0100007F:{fleet.address[1]:04X}"]
        assert fleet.address[1] != 6061
    del fleet.sections["http"]
    fleet.reload()
    assert internet_sockets(fleet.daemon.pid) == []


def test_every_path_needs_the_token(fleet):
    fleet.start()
    for path in ("/", "/metrics", "/debug/pprof/profile", "/debug/pprof/heap", "/nothing"):
        for header in (None, "Bearer", f"Bearer {TOKEN[:-1]}", basic(f"{TOKEN}:")):
            reply = fleet.get(f"{path}?token={TOKEN}",
                              headers={"Authorization": header} if header else {})
            assert reply.status == 401 and "Basic" in reply.headers["WWW-Authenticate"]
    for header in (f"bearer {TOKEN}", basic(f":{TOKEN}"), basic(f"anyone:{TOKEN}")):
        assert fleet.get("/metrics", headers={"Authorization": header}).status == 200


def test_bad_requests_are_refused_in_plain_text(fleet):
    fleet.start()
    for path, status in (("profile?seconds=0", 400), ("profile?seconds=3601", 400),
                         ("profile?secs=1", 400), ("profile?pid=%1b[2J<b>", 400),
                         ("profile?service=../x", 400), ("goroutine", 404), ("../../etc", 404)):
        reply = fleet.get("/debug/pprof/" + path.replace("[", "%5b").replace("<b>", "%3cb%3e"))
        assert reply.status == status and reply.headers["Content-Type"].startswith("text/plain")
        assert reply.body.decode()[:-1].isprintable()
    assert fleet.get("/metrics", method="DELETE").status == 405
    for request in (f"GET / HTTP/1.1\r\n{AUTHORIZED}X: {'x' * 20000}\r\n\r\n", "\0\r\n\r\n",
                    f"POST / HTTP/1.1\r\n{AUTHORIZED}Content-Length: 999999999\r\n\r\n"):
        assert re.match(rb"HTTP/1.\d 4|$", read_to_end(connect(fleet, request)))
    twice = f"GET /metrics HTTP/1.0\r\nConnection: keep-alive\r\n{AUTHORIZED}\r\n" * 2
    assert read_to_end(connect(fleet, twice)).count(b"200 OK") == 1


def test_a_client_that_trickles_is_cut_off(fleet):
    fleet.add_http(timeout="300ms").start()
    with connect(fleet, "GET / HTTP/1.1\r\nX: ") as slow, pytest.raises(ConnectionError):
        for _ in range(1000):
            slow.sendall(b"x")
            time.sleep(0.02)


def test_limits_on_connections_and_requests(fleet):
    fleet.add_http(timeout="10m").start()
    fleet.sandbox.profd("attach", fleet.sandbox.spawn("sleep", "600").pid)
    request = f"GET /debug/pprof/profile?seconds=600 HTTP/1.1\r\n{AUTHORIZED}\r\n"
    waiting = [connect(fleet, request) for _ in range(64)]
    fleet.wait_for_metric("profd_http_pending_requests", 64)
    idle = [connect(fleet) for _ in range(100)]
    assert fleet.get("/debug/pprof/profile").status == 429
    assert read_to_end(idle[0]) == b"" and len(internet_sockets(fleet.daemon.pid)) <= 129
    assert fleet.metrics()["profd_http_pending_requests"] == 64
    for connection in waiting[1::2]:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    for connection in waiting[1:] + idle:
        connection.close()
    procfs.wait_until(lambda: fleet.metrics()["profd_http_pending_requests"] == 1, "the hang-ups")
    fleet.stop()
    assert read_to_end(waiting[0]) == b""


def test_a_reload_changes_the_token_and_a_failed_one_nothing(fleet):
    fleet.start().sandbox.profd("attach", fleet.sandbox.spawn("sleep", "600").pid)
    address, receive = fleet.address, fleet.ask("/debug/pprof/profile?seconds=0.3")
    fleet.wait_for_metric("profd_http_replies_total{code=\"200\"}", 1)
    fleet.secret("token", TOKEN.upper() + "\r\n")
    fleet.reload()
    new = {"Authorization": f"Bearer {TOKEN.upper()}"}
    assert (fleet.get("/").status, fleet.get("/", headers=new).status) == (401, 200)
    assert receive().status == 200 and fleet.address == address
    with socket.create_server(("127.0.0.1", 0)) as taken:
        fleet.add_http(listen=taken.getsockname()[1]).reload("Address already in use")
    assert (fleet.get("/").status, fleet.get("/", headers=new).status) == (401, 200)


@pytest.mark.parametrize("keys, token, message", [
    ({"token_file": None}, TOKEN, "needs a token-file"),
    ({"token_file": "/etc/passwd"}, TOKEN, "open to every user"),
    ({}, "hunter2", "at least 16"), ({}, "\n", "is empty"), ({}, f"{TOKEN}\n{TOKEN}", "one line"),
    ({"listen": "example:80"}, TOKEN, "not a port"), ({"listen": 65536}, TOKEN, "not a port"),
])
def test_a_check_refuses_bad_settings(fleet, keys, token, message):
    fleet.add_http(**keys).secret("token", token)
    result = fleet.check()
    assert result.returncode == 1 and message in result.stderr, result.stderr
    assert TOKEN not in result.stderr and "hunter2" not in result.stderr


def test_clients_that_leave_at_any_moment_and_reloads_leave_nothing_behind(fleet):
    fleet.add_service("web")
    section, generator, clients = fleet.start().sections["http"], random.Random(1), []
    for step in range(1, 301):
        path = generator.choice(["metrics", "debug/pprof/heap", "debug/pprof/profile?seconds=0.01"])
        request = f"GET /{path} HTTP/1.1\r\n{AUTHORIZED}\r\n" * 2
        clients.append(connect(fleet, request[:generator.randrange(len(request))]))
        if generator.random() < 0.8:
            client = clients.pop(generator.randrange(len(clients)))
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", step % 2, 0))
            client.close()
        if step % 100 == 50:
            del fleet.sections["http"]
            fleet.reload()
            fleet.sections["http"] = section
            fleet.reload()
    for client in clients:
        client.close()
    procfs.wait_until(lambda: len(internet_sockets(fleet.daemon.pid)) == 1, "the hang-ups")
    procfs.wait_until(lambda: b"\nprofd_http_pending_requests 0\n" in fleet.get("/metrics").body,
                      "the last work")
    fleet.stop()
