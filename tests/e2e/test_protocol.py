"""The control protocol, as a client of one's own sees it, and its limits."""

import contextlib
import re
import select
import socket
import threading

import msgpack
import pytest

from harness import procfs
from harness.refusal import assert_refused
from harness.sandbox import PYTHON, ROOT
from harness.wire import Wire

STATUS = {"command": "status"}
DUMP = {"command": "dump"}
MIB = 1 << 20


def record_large_snapshot(sandbox):
    """Leaves a stopped recording that is larger than a socket's buffers. Returns its size."""
    workload = sandbox.workload("unique_stacks", 1000)
    sandbox.attach(workload)
    with Wire(sandbox.socket) as wire:
        def size():
            wire.send(DUMP)
            return wire.receive_snapshot()[1]["bytes"]

        procfs.wait_until(lambda: size() > MIB / 2, "a large recording")
        sandbox.profctl("stop")
        workload.finish()
        return size()


def wait_for_hangup(wire):
    watch = select.poll()
    watch.register(wire.socket, select.POLLHUP)
    assert watch.poll(procfs.PATIENCE_S * 1000)


def test_the_client_in_the_manual_works(sandbox):
    client = re.search(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)[1]
    assert len(client.splitlines()) <= 10
    workload = sandbox.workload("shares")
    sandbox.attach(workload)
    sandbox.wait_for_samples(workload.pid, 40)
    assert "sixty" in sandbox.run(PYTHON, "-c", client, sandbox.socket).stdout.splitlines()


@pytest.mark.parametrize("message, phrase", [
    ({}, 'no "command"'),
    ({"command": "fly"}, "not one of attach"),
    ({"command": "dump", "output": "out"}, 'no field "output"'),
    ({"command": "attach"}, 'needs a "pid"'),
    ({"command": "attach", "pid": -1}, "not a process id"),
    ({"command": "attach", "pid": "1"}, "expected a whole number"),
    ({"command": "subscribe", "interval_ms": 1}, "from 100"),
    ({"command": b"status"}, "pack text as str"),
    (b"\x81\xa7command\xc1", "not valid msgpack"),
])
def test_a_wrong_request_gets_a_reason_and_another_chance(sandbox, daemon, message, phrase):
    with Wire(sandbox.socket) as wire:
        reply = wire.ask(message)
        assert reply["ok"] is False and phrase in reply["error"]
        assert wire.ask(STATUS)["daemon"]["pid"] == daemon.pid


@pytest.mark.parametrize("data, phrase", [
    (b"GET / HTTP/1.0\r\n\r\n", "not a msgpack map"),
    (b"\xdf\xff\xff\xff\xff", "longer than 4096"),
    (b"\x81\xa1a\xdd\x7f\xff\xff\xff", "longer than 4096"),
    (msgpack.packb({"command": "start", "title": "x" * 5000}), "longer than 4096"),
    (b"\x81\xa1a" + b"\x91" * 100, "nested more than 8"),
    (b"\x82\xa7command", "did not arrive in time"),
], ids=["text", "map", "array", "title", "nested", "stalled"])
def test_a_message_past_the_limits_is_cut_off(sandbox, data, phrase):
    sandbox.serve("--client-timeout", "200ms")
    target = sandbox.spawn("sleep", "1000")
    sandbox.profd("attach", target.pid)
    with Wire(sandbox.socket) as wire:
        assert phrase in wire.ask(data)["error"]
        assert wire.receive() is None
    assert sandbox.ledger(target.pid)["running"]


def test_requests_may_trickle_or_come_in_bulk_before_a_half_close(sandbox, daemon):
    with Wire(sandbox.socket) as wire:
        for byte in msgpack.packb(STATUS):
            wire.send(bytes([byte]))
        wire.send((msgpack.packb({"command": "list"}) + msgpack.packb(STATUS)) * 300)
        wire.socket.shutdown(socket.SHUT_WR)
        kinds = ["daemon" in reply for reply in iter(wire.receive, None)]
    assert kinds == [True] + [False, True] * 300


def test_a_flood_is_cut_off(sandbox, daemon):
    def flood():
        with contextlib.suppress(OSError):
            wire.send(msgpack.packb({}) * 20000)

    with Wire(sandbox.socket) as wire:
        threading.Thread(target=flood).start()
        replies = list(iter(wire.receive, None))
    assert len(replies) > 1000 and "too many requests" in replies[-1]["error"]
    sandbox.profctl("status")


def test_idle_connections_make_way_for_new_ones(sandbox, daemon):
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(Wire(sandbox.socket)) for _ in range(128)]
        assert all(wire.ask(STATUS)["ok"] for wire in wires)
        sandbox.profctl("status")
        assert "too many connections" in wires[0].receive()["error"]
        assert all(wire.ask(STATUS)["ok"] for wire in wires[1:])


def test_a_daemon_out_of_descriptors_recovers(sandbox):
    daemon = sandbox.serve()
    sandbox.run("prlimit", "--pid", daemon.pid, "--nofile=32:32")
    with contextlib.ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(Wire(sandbox.socket))
    procfs.wait_until(lambda: sandbox.profctl("status", check=False).returncode == 0, "service")


def test_a_reader_that_stalls_holds_up_no_one_and_may_go_on(sandbox, daemon):
    size = record_large_snapshot(sandbox)
    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(Wire(sandbox.socket)) for _ in range(5)]
        for wire in stalled:
            wire.send(DUMP)
            wire.wait_for_data()
        whole = sandbox.profctl("dump", text=False).stdout
        chunks, reply = stalled[0].receive_snapshot()
    assert len(whole) == size == reply["bytes"] and b"".join(chunks) == whole
    assert max(map(len, chunks)) == 65536


def test_a_reader_that_stalls_too_long_is_cut_off(sandbox):
    sandbox.serve("--client-timeout", "2s")
    record_large_snapshot(sandbox)
    with Wire(sandbox.socket) as wire:
        wire.send(DUMP)
        wait_for_hangup(wire)
        assert wire.receive_snapshot()[1] is None


def test_unread_snapshots_are_bounded(sandbox):
    sandbox.serve("--max-memory", "24M", "--client-timeout", "1h")
    fitting = 24 * MIB // record_large_snapshot(sandbox)
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(Wire(sandbox.socket)) for _ in range(fitting + 2)]
        for wire in wires:
            wire.send(DUMP)
            wire.wait_for_data()
        completed = [wire.receive_snapshot()[1] is not None for wire in wires]
    assert completed == [False] * 2 + [True] * fitting


def test_a_subscription_follows_the_recording(sandbox):
    sandbox.attach(sandbox.workload("shares"))
    with Wire(sandbox.socket) as wire:
        wire.send({"command": "subscribe", "interval_ms": 100})
        counts = set()
        while len(counts) < 3:
            chunks, reply = wire.receive_snapshot()
            assert reply["running"]
            counts.add(msgpack.unpackb(b"".join(chunks))["recording"]["sample_count"])
        sandbox.profctl("start")
        while (last := wire.receive_snapshot()[1])["running"]:
            continue
        assert last["recording"] == reply["recording"]
        assert wire.ask(STATUS)["targets"][0]["state"] == "sampling"


@pytest.mark.parametrize("ending", ["stop", "exit"])
def test_the_last_snapshot_does_not_wait_for_the_interval(sandbox, ending):
    target = sandbox.spawn("sleep", "1000")
    sandbox.profd("attach", target.pid)
    with Wire(sandbox.socket) as wire:
        wire.send({"command": "subscribe", "interval_ms": 3_600_000})
        assert wire.receive_snapshot()[1]["running"]
        if ending == "stop":
            sandbox.profctl("stop")
        else:
            target.kill()
        chunks, reply = wire.receive_snapshot()
    assert chunks and reply["running"] is False


@pytest.mark.parametrize("answer, phrase", [
    (msgpack.packb({"chunk": b"\x81"}), "hung up before its reply was complete"),
    (b"SSH-2.0\r\n", "does not answer as profd does"),
    (b"\xdf\xff\xff\xff\xff", "does not answer as profd does"),
], ids=["cut", "foreign", "huge"])
def test_a_broken_reply_does_not_destroy_the_output_file(sandbox, answer, phrase):
    def answer_once():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(answer)

    output = sandbox.directory / "old.msgpack"
    output.write_text("precious")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sandbox.socket))
        listener.listen()
        threading.Thread(target=answer_once, daemon=True).start()
        assert_refused(sandbox.profctl("dump", "-o", output, check=False), phrase)
    assert output.read_text() == "precious"
