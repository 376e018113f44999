"""The distribution's servers, each as an ordinary user on a socket file of its own, and a client
that checks every answer."""

import concurrent.futures
import contextlib
import gzip
import http.client
import os
import random
import signal
import socket
import threading
import time
from pathlib import Path

from harness import procfs
from harness.sandbox import Sandbox

MAX_LOAD_BATCHES = 100_000
MAX_LOAD_S = 1800


class Service:
    """`start` returns the server's Popen. `exercise` makes a batch of requests, or fails."""

    def __init__(self):
        self.sandbox = Sandbox(restricted=True)
        self.address = self.sandbox.directory / "service.sock"
        self.pid = None

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.pid = self.start().pid
            procfs.wait_until(self.is_ready, f"{type(self).__name__} to start")
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.sandbox.close()

    def is_ready(self):
        return self.address.exists()

    @contextlib.contextmanager
    def under_load(self):
        """Exercises it in the background. Leaving the block raises any failure."""
        over = threading.Event()
        deadline = time.monotonic() + MAX_LOAD_S

        def repeat():
            for _ in range(MAX_LOAD_BATCHES):
                self.exercise()
                if over.is_set() or time.monotonic() > deadline:
                    return

        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            load = pool.submit(repeat)
            try:
                yield
            finally:
                over.set()
                load.result()


class Redis(Service):
    BATCH = 10_000

    def start(self):
        self.increments = 0
        return self.sandbox.spawn("redis-server", "--port", 0, "--unixsocket", self.address,
                                  "--save", "", "--logfile", "redis.log")

    def exercise(self):
        benchmark = ("redis-benchmark", "-s", self.address, "-q", "-c", 5, "-P", 20,
                     "-n", self.BATCH, "-r", 10_000)
        self.sandbox.run(*benchmark, "-t", "set,get,hset,zadd,lpush,lpop")
        self.sandbox.run(*benchmark, "zrangestore", "first", "myzset", 0, 100)
        self.sandbox.run(*benchmark, "incr", "total")
        self.increments += self.BATCH
        assert int(self.command("get", "total")) == self.increments

    def command(self, *words):
        return self.sandbox.run("redis-cli", "-s", self.address, *words).stdout


class Nginx(Service):
    CONFIGURATION = """
        daemon off; worker_processes 2; pid nginx.pid; error_log error.log;
        events {{}}
        http {{
            access_log off; gzip on; gzip_comp_level 9; gzip_types text/plain;
            client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
            uwsgi_temp_path tmp; scgi_temp_path tmp;
            server {{ listen unix:{address}; root .; }}
        }}"""

    def start(self):
        directory = self.sandbox.directory
        self.page = bytes(random.Random(1).choices(b"abcdefgh \n", k=100_000))
        (directory / "page").write_bytes(self.page)
        (directory / "nginx.conf").write_text(self.CONFIGURATION.format(address=self.address))
        return self.sandbox.spawn("nginx", "-p", directory, "-c", "nginx.conf", "-e", "error.log")

    def is_ready(self):
        return len(self.workers()) == 2

    def workers(self):
        return set(procfs.children(self.pid))

    def reload(self):
        old = self.workers()
        os.kill(self.pid, signal.SIGHUP)
        procfs.wait_until(lambda: self.is_ready() and not old & self.workers(), "new workers")

    def exercise(self):
        for _ in range(10):
            with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(procfs.PATIENCE_S)
                connection.sock.connect(str(self.address))
                connection.request("GET", "/page", headers={"Accept-Encoding": "gzip"})
                response = connection.getresponse()
                assert response.status == 200
                assert gzip.decompress(response.read()) == self.page


class Postgres(Service):
    ROWS = 400_000

    def start(self):
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.sandbox.run(self.programs / "initdb", "--no-sync", "--auth=trust", "-U", "test",
                         "-D", "data")
        return self.sandbox.spawn(self.programs / "postgres", "-D", "data", "-F", "-h", "",
                                  "-k", self.sandbox.directory, "-c", "log_min_messages=panic")

    def __exit__(self, *_):
        # A killed server would leave its shared memory behind.
        if self.pid and procfs.is_running(self.pid):
            os.kill(self.pid, signal.SIGQUIT)
            procfs.wait_until(lambda: not procfs.is_running(self.pid), "PostgreSQL to end")
        super().__exit__()

    def query(self, statement, **options):
        return self.sandbox.run(self.programs / "psql", "-h", self.sandbox.directory, "-U", "test",
                                "-d", "postgres", "-AtXq", "-c", statement, **options)

    def is_ready(self):
        return self.query("SELECT 1", check=False).returncode == 0

    def exercise(self):
        """Each batch has a backend of its own."""
        answer = self.query(f"""
            CREATE TEMP TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, {self.ROWS}) n;
            SELECT sum(n), count(DISTINCT md5) FROM t""")
        assert answer.stdout.split() == [f"{self.ROWS * (self.ROWS + 1) // 2}|{self.ROWS}"]
