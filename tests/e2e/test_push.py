"""Pushing to a stand-in for Pyroscope that enforces the documented limits."""

import random
import socket
import time
from collections import Counter

import pytest

from harness import procfs, profiles
from harness.fleet import Fleet, assert_outage_loses_nothing, basic
from harness.pprof import stacks_of
from harness.pyroscope import Pyroscope, certificate
from harness.sandbox import BUILD
from harness.tolerance import assert_sixty_thirty_ten

PASSWORD = "correct horse battery"
GAP = "[frames left out]"


@pytest.fixture
def server():
    with Pyroscope() as running:
        yield running


@pytest.fixture
def fleet(sandbox):
    return Fleet(sandbox, window="100ms")


def builder(age_s=10, seconds=10):
    return profiles.Builder(seconds, start_unix_ns=time.time_ns() - age_s * 10**9)


def start_pushing(fleet, *builders, **options):
    del fleet.sections["history"]
    paths = [each.save(fleet.sandbox.directory / f"window-{index}")
             for index, each in enumerate(builders)]
    with fleet.log_file.open("w") as log:
        fleet.daemon = fleet.sandbox.spawn(BUILD / "oracle/push_snapshot", fleet.write(), *paths,
                                           stderr=log, **options)


def push(fleet, *builders, **options):
    """Pushes these windows without a daemon, and returns the log."""
    start_pushing(fleet, *builders, **options)
    assert fleet.daemon.wait(procfs.PATIENCE_S) == 0, fleet.log
    return fleet.log


def windows(count):
    return [builder(100 - index).add(["main", f"f{index}"], 1) for index in range(count)]


def received(server, kind="samples"):
    return stacks_of(kind, *(each.profile for each in server.pushes))


def test_windows_arrive_with_their_stacks_and_labels(box, server):
    fleet = Fleet(box)
    workload = fleet.add_service("web.eu-1")
    fleet.add_push(server.url + "/", tenant="team-a", labels="env = prod & co, zone=ü=1").start()
    server.wait_for(1)
    workload.run_for(0.6)
    fleet.stop()
    assert_sixty_thirty_ten(received(server))
    assert {each.service for each in server.pushes} == {"web.eu-1"}
    assert server.pushes[0].labels == {"env": "prod & co", "zone": "ü=1",
                                       "host": socket.gethostname()}
    assert not any(sample.labels for each in server.pushes for sample in each.profile.samples)
    assert {request.headers["X-Scope-OrgID"] for request in server.requests} == {"team-a"}
    assert len(server.pushes) == len(fleet.files("web.eu-1"))


def test_wall_time_and_the_heap_are_profiles_of_their_own(fleet, server):
    workload = fleet.add_service("web", "leaky", 8, 1 << 20, 16, mode="wall", heap="4K")
    fleet.add_push(server.url).start().wait_for_windows("web", 1)
    workload.step("done")
    fleet.wait_for_windows("web", 2)
    fleet.stop()

    def pushed(kind):
        return [each.profile for each in server.pushes if kind in each.profile.types]

    assert stacks_of("alloc_space", *pushed("alloc_space")).through("leak") == 8 << 20
    assert stacks_of("inuse_space", pushed("inuse_space")[-1]).through("leak") == 8 << 20
    assert stacks_of("wall", *pushed("wall")).weight(lambda stack: "[blocked" in stack[-1])
    kinds = Counter(each.profile.types[-1] for each in server.pushes)
    assert kinds == dict.fromkeys(["cpu", "wall", "inuse_space"], len(fleet.files("web")))


def test_every_window_arrives_once_after_an_outage_and_a_restart(fleet, server):
    assert_outage_loses_nothing(fleet, server, lambda: fleet.wait_for_windows("web", 4))
    assert fleet.log.count("profiles wait in") == 2 and "takes profiles again" in fleet.log


def test_the_spool_outlasts_sigkill_and_damage(fleet, server):
    server.down()
    fleet.add_service("web")
    fleet.add_http().add_push(server.url).start()
    fleet.wait_for_metric("profd_push_spool_profiles", 3)
    fleet.sandbox.end(fleet.daemon)
    files = sorted(fleet.spool.glob("*.push"))
    assert {path.stat().st_mode & 0o77 for path in (fleet.spool, *files)} == {0}
    files[0].write_bytes(files[0].read_bytes()[:-9])
    (fleet.spool / "notes.txt").write_text("not profd's")
    del fleet.sections["service web"]
    server.up()
    fleet.start().wait_for_metric("profd_push_sent_total", len(files) - 1)
    assert fleet.metrics()['profd_push_dropped_total{reason="damaged"}'] == 1
    assert [path.name for path in fleet.spool.iterdir()] == ["notes.txt"]


def test_a_large_profile_is_split_and_keeps_every_stack(fleet, server):
    generator, window, stacks = random.Random(1), builder(), Counter()
    for index in range(17000):
        stack = ("main", f"a{index % 130}", f"b{index // 130}")
        stacks[stack] = generator.randint(1, 9)
    for index in range(1200):
        stacks["main", f"long{index}" + "x" * 2000] = 1
    for stack, count in stacks.items():
        window.add(stack, count)
    push(fleet.add_push(server.url), window)
    assert len(server.pushes) >= 3 and received(server).stacks == stacks
    assert received(server, "cpu").total == sum(stacks.values()) * profiles.PERIOD_NS
    assert {each.profile.files[0] for each in server.pushes} == {"/bin/server"}


def test_a_deep_stack_keeps_both_its_ends(fleet, server):
    deep, fitting = ["main", *["recurse"] * 3000, "leaf"], ["main", *["recurse"] * 998, "fits"]
    huge = ["main", *(f"n{index}" + "語" * 1500 for index in range(900)), "end"]
    push(fleet.add_push(server.url), builder().add(deep, 7).add(fitting, 5).add(huge, 3))
    stacks = received(server)
    assert stacks.through("main", GAP, "leaf") == stacks.leaf("leaf") == 7
    assert stacks.stacks[tuple(fitting)] == 5
    assert stacks.through("main", GAP) == 10 and stacks.leaf("end") == 3


def test_kept_labels_make_a_bounded_number_of_series(fleet, server):
    window = builder()
    for index in range(300):
        window.add(["main", "work"], 2, thread=(f"worker-{index}", 1000 + index))
    push(fleet.add_push(server.url, keep_labels="thread, route"), window)
    samples = server.pushes[0].profile.samples
    assert Counter(tuple(sample.labels) for sample in samples) == {("thread",): 100, (): 1}
    assert received(server).total == 600


def test_nothing_too_old_is_sent(fleet, server):
    log = push(fleet.add_push(server.url), builder(3700).add(["old"], 1),
               builder(3600, seconds=3600).add(["long"], 1), builder(20))
    assert list(received(server).stacks) == [("long",)] and len(server.pushes) == 2
    assert "dropped 1 profile: older than max-age" in log


@pytest.mark.parametrize("status", [408, 429, 500, 503, None])
def test_a_passing_failure_is_tried_again(fleet, server, status):
    server.script = [(status, {}, "later")]
    push(fleet.add_push(server.url), *windows(2))
    assert [request.status for request in server.requests] == [status, 200, 200]
    assert received(server).total == 2


def test_pauses_grow_and_heed_the_server(fleet, server):
    server.script = [(503, {}, "")] * 3 + [(200, {}, ""), (429, {"Retry-After": 1}, "")]
    push(fleet.add_push(server.url), *windows(2))
    times = [request.time_s for request in server.requests]
    pauses = [later - earlier for earlier, later in zip(times, times[1:])]
    assert all(pause >= least for pause, least in zip(pauses, (0.12, 0.25, 0.5, 0, 1), strict=True))
    assert server.requests[3].body != server.requests[0].body, "one parcel holds up the others"


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_rejected_profile_is_dropped_with_the_reason(fleet, server, status):
    server.script = [(status, {}, "no\x1b[2J\ngood")]
    log = push(fleet.add_push(server.url), *windows(2))
    assert [request.status for request in server.requests] == [status, 200]
    assert f"dropped 1 profile: the server answered {status}: no?[2J?good" in log


def test_a_server_that_hangs_delays_neither_windows_nor_the_exit(fleet):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        fleet.add_service("web")
        fleet.add_push(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout="10m").start()
        fleet.wait_for_windows("web", 3)
        fleet.stop()
    assert len(list(fleet.spool.iterdir())) == len(fleet.files("web"))


def test_a_full_spool_drops_its_oldest(fleet, server):
    server.down()
    start_pushing(fleet.add_push(server.url, spool_size="64K"), *windows(17))
    fleet.wait_for_log("the spool is full")
    assert len(list(fleet.spool.iterdir())) == 16
    server.up()
    server.wait_for(16)
    assert len({"f0", "f1"} & {stack[-1] for stack in received(server).stacks}) == 1


def test_profiles_wait_in_memory_while_the_disk_takes_none(fleet, server):
    fleet.add_service("web")
    fleet.add_push(server.url).start().wait_for_windows("web", 1)
    server.wait_for(1)
    fleet.spool.rename(fleet.spool.with_name("gone"))
    fleet.spool.touch()  # or profd would make the folder again
    procfs.wait_until(lambda: fleet.sandbox.run("rmdir", "gone", check=False).returncode == 0,
                      "the spool to be empty")
    fleet.wait_for_log("profiles wait in memory")
    fleet.stop()
    assert len(server.pushes) == len(fleet.files("web"))


@pytest.mark.parametrize("saved, header", [
    (f"user:{PASSWORD}\n", basic(f"user:{PASSWORD}")),
    ("\ufeff a-token \r\n\r\n", "Bearer a-token")])
def test_tls_with_credentials(fleet, saved, header):
    files = certificate(fleet.sandbox, "own")
    with Pyroscope(files) as server:
        server.authorization = header
        push(fleet.add_push(server.url, ca_file=files[0],
                            credentials_file=fleet.secret("login", saved)), *windows(1))
        assert len(server.pushes) == 1


@pytest.mark.parametrize("flaw", ["unknown", "other authority", "other name"])
def test_an_unverified_server_gets_nothing(fleet, flaw):
    files = certificate(fleet.sandbox, "own", "127.0.0.2" if flaw == "other name" else "127.0.0.1")
    trusted = {"unknown": None, "other name": files[0],
               "other authority": certificate(fleet.sandbox, "other")[0]}[flaw]
    with Pyroscope(files) as server:
        start_pushing(fleet.add_push(server.url, ca_file=trusted), *windows(1))
        fleet.wait_for_log("certificate")
        assert not server.requests and len(list(fleet.spool.iterdir())) == 1


def test_credentials_go_to_no_proxy_and_follow_no_redirect(fleet, server):
    with Pyroscope() as other:
        server.outage = (307, {"Location": other.url + "/ingest"}, "")
        fleet.add_push(server.url, credentials_file=fleet.secret("login", f"user:{PASSWORD}"))
        start_pushing(fleet, *windows(1), env={"http_proxy": other.url, "ALL_PROXY": other.url})
        fleet.wait_for_log("redirects are not followed")
        assert len(server.requests) == 1 and not other.connections


def test_a_wrong_password_loses_nothing_and_is_not_logged(fleet, server):
    server.authorization = basic("user:new")
    server.script = [(500, {}, f"you sent {basic('user:' + PASSWORD)}, so {PASSWORD}")]
    fleet.add_service("web")
    login = fleet.secret("login", f"user:{PASSWORD}")
    fleet.add_http().add_push(server.url, credentials_file=login)
    fleet.start().wait_for_metric("profd_push_failures_total", 3)
    refused = [request.body for request in server.requests if request.status == 401]
    assert len(set(refused)) == len(refused)
    fleet.secret("next", "user:new").rename(login)
    server.wait_for(len(fleet.files("web")))
    told = fleet.log + fleet.get("/metrics").body.decode()
    fleet.stop()
    assert len(server.pushes) == len(fleet.files("web"))
    assert "401; check the credentials-file" in told
    assert PASSWORD not in told and basic(f"user:{PASSWORD}")[6:] not in told


def test_a_reload_moves_the_backlog_to_the_new_url(fleet, server):
    with Pyroscope() as wrong:
        wrong.outage = (404, {}, "")
        fleet.add_service("web")
        fleet.add_push(wrong.url).start().wait_for_log("check the url")
        fleet.add_push(server.url + "/prefix/ingest").reload()
        server.wait_for(len(fleet.files("web")))
        fleet.stop()
    assert len(server.pushes) == len(fleet.files("web"))
    assert server.requests[0].path.startswith("/prefix/ingest?")


@pytest.mark.parametrize("keys, message", [
    ({"url": None}, "needs a url"),
    ({"url": "localhost:4040"}, "must look like"),
    ({"url": "file:///etc/passwd"}, "must look like"),
    ({"url": f"https://user:{PASSWORD.replace(' ', '')}@localhost"}, "credentials-file"),
    ({"url": "http://pyroscope.invalid", "credentials_file": True}, "in clear"),
    ({"url": "http://127.0.0.1.invalid", "credentials_file": True}, "in clear"),
    ({"credentials_file": f"user:{PASSWORD}"}, "not an absolute path"),
    ({"credentials_file": "/etc/passwd"}, "open to every user"),
    ({"url": "https://localhost", "ca_file": "/no/such"}, "cannot read /no/such"),
    ({"labels": "a-b=1"}, "not a key"), ({"labels": "a=}"}, "without }"),
    ({"labels": "a"}, "has no value"), ({"labels": "a.b=1,a_b=2"}, "twice"),
    ({"labels": "service_name=x"}, "for itself"), ({"keep_labels": "host"}, "already"),
    ({"labels": ",".join(f"k{n}=1" for n in range(13))}, "at most 12"),
    ({"tenant": "a|b"}, "a tenant has"), ({"spool_size": "64"}, "at least 64K"),
])
def test_a_check_refuses_bad_settings(fleet, keys, message):
    if keys.get("credentials_file") is True:
        keys = {**keys, "credentials_file": fleet.secret("login", PASSWORD)}
    result = fleet.add_push(**{"url": "http://localhost:4040", **keys}).check()
    assert result.returncode == 1 and message in result.stderr, result.stderr
    assert "profd.conf:" in result.stderr and "horse" not in result.stderr


def test_libcurl_is_loaded_only_for_pushing(fleet):
    fleet.add_http().start()
    assert "libcurl" not in procfs.read(fleet.daemon.pid, "maps")
