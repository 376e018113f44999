"""A stand-in for Pyroscope's /ingest on loopback, which enforces its documented default limits."""

import contextlib
import json
import re
import socket
import ssl
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from harness import procfs
from harness.pprof import Pprof

NAME = re.compile(r"([A-Za-z0-9_./-]+)\{(.*)\}")
KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")
BYTES_PER_S, BURST_BYTES = 4_000_000, 2_000_000
OWN_LABELS = 10

Push = namedtuple("Push", "service labels profile")
Request = namedtuple("Request", "time_s path headers body status")


class Refusal(Exception):
    pass


def _require(condition, status, message):
    if not condition:
        raise Refusal(status, message)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, message = self.server.owner.answer(self.path, self.headers, body)
        if status is None:
            self.close_connection = True
            return
        text = json.dumps({"code": "unknown", "message": message}).encode() if message else b""
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_CONNECT = do_POST


class _Server(ThreadingHTTPServer):
    def get_request(self):
        connection, address = super().get_request()
        self.owner.connections.append(connection)
        return connection, address

    def handle_error(self, *_):
        pass  # a client that is killed; what the handler finds wrong is in `violations`


class Pyroscope:
    """`pushes` has what it accepted, and `violations` each rule that a request broke.

    `script` holds replies to give before any other, as (status, headers, message); a status of None
    hangs up. `outage`, if set, is the reply to all. While it is down, it keeps its port.
    """

    def __init__(self, certificate=None):
        self.pushes, self.requests, self.violations = [], [], []
        self.script, self.outage, self.authorization = [], None, None
        self.connections = []
        self._certificate, self._server = certificate, None
        self._lock, self._seen, self._series = threading.Lock(), set(), set()
        self._allowance = (BURST_BYTES, time.monotonic())
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.port = self._holder.getsockname()[1]
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.port}"

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, *_):
        self.down()
        self._holder.close()
        assert not self.violations

    def up(self):
        server = _Server(("127.0.0.1", self.port), _Handler, bind_and_activate=False)
        server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        server.socket.bind(server.server_address)
        server.server_activate()
        if self._certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self._certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.owner, self._server = self, server
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def down(self):
        """Lets a request that has arrived have its reply."""
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = None
        while self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(self.connections.pop(), socket.SHUT_RD)

    def wait_for(self, count):
        procfs.wait_until(lambda: self.violations or len(self.pushes) >= count, f"{count} pushes")
        assert not self.violations

    def answer(self, path, headers, body):
        with self._lock:
            reply = self.script.pop(0) if self.script else self.outage
            if not reply and self.authorization not in (None, headers["Authorization"]):
                reply = 401, {}, f"not {headers['Authorization']}"
            try:
                reply = reply or self._ingest(path, body)
            except Exception as fault:
                self.violations.append(repr(fault))
                reply = fault.args[0] if isinstance(fault, Refusal) else 422, {}, repr(fault)
            self.requests.append(Request(time.monotonic(), path, headers, body, reply[0]))
            return reply

    def _ingest(self, path, body):
        url = urlsplit(path)
        query = {key: value for key, (value,) in parse_qs(url.query, strict_parsing=True).items()}
        _require(url.path.endswith("/ingest") and query["format"] == "pprof", 400, path)
        _require(re.fullmatch(r"\d{10}", query["from"]) and query["from"] <= query["until"], 400,
                 "times")
        name = NAME.fullmatch(query["name"])
        _require(name and "}" not in name[2], 400, query["name"])
        labels = dict(pair.split("=", 1) for pair in name[2].split(","))
        profile = Pprof(body)
        _require(profile.size <= 4 << 20, 413, "size")
        _require(len(profile.samples) <= 16000, 422, "too many samples")
        _require(-600 < time.time() - profile.time_ns / 1e9 < 3600, 422, "age")
        _require(all(sample.depth <= 1000 for sample in profile.samples), 422, "depth")
        self._charge(profile.size)
        for own in {tuple(sample.labels.items()) for sample in profile.samples} or [()]:
            series = {**labels, **dict(own)}
            _require(len(series) + OWN_LABELS <= 30, 422, "too many labels")
            _require(all(KEY.fullmatch(key) and isinstance(value, str)
                         and len(value.encode()) <= 2048 for key, value in series.items()),
                     422, series)
            self._series.add((name[1], *profile.types, *sorted(series.items())))
        _require(len(self._series) <= 5000, 429, "too many series")
        # The real one would take it, and show only one of the two.
        identity = (query["name"], *profile.types, profile.time_ns // 10**6)
        _require(identity not in self._seen, 200, f"twice in one millisecond: {identity}")
        self._seen.add(identity)
        self.pushes.append(Push(name[1], labels, profile))
        return 200, {}, ""

    def _charge(self, size):
        left, since_s = self._allowance
        left = min(BURST_BYTES, left + (time.monotonic() - since_s) * BYTES_PER_S)
        _require(size <= left, 429, "rate")
        self._allowance = (left - size, time.monotonic())


def certificate(sandbox, name, address="127.0.0.1"):
    """A self-signed one, and its key."""
    files = sandbox.directory / f"{name}.pem", sandbox.directory / f"{name}.key"
    sandbox.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}",
                "-out", files[0], "-keyout", files[1])
    return files
