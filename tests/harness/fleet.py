"""A daemon with a config that has [http] or [push]."""

import base64
import http.client
import os
import re
from collections import namedtuple

from harness import procfs
from harness.history import History, private_copy
from harness.pprof import Pprof

TOKEN = "0123456789abcdef-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}

Reply = namedtuple("Reply", "status headers body")


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


class Fleet(History):
    """Each section is a dict of its keys, with _ for -; a key whose value is None is left out."""

    def __init__(self, sandbox, window="250ms"):
        super().__init__(sandbox)
        self.log_file.touch()
        self.spool = sandbox.directory / "spool"
        self.sections = {"history": {"directory": self.directory, "window": window}}

    def secret(self, name, text):
        path = self.sandbox.directory / name
        path.write_bytes(text.encode())
        path.chmod(0o600)
        if account := self.sandbox.account:
            os.chown(path, account["user"], account["group"])
        return path

    def add_http(self, **keys):
        self.sections["http"] = {"listen": 0, "token_file": self.secret("token", TOKEN), **keys}
        return self

    def add_push(self, url, **keys):
        self.sections["push"] = {"url": url, "spool": self.spool, **keys}
        return self

    def add_service(self, name, program="shares", *arguments, **keys):
        """Starts the workload, and returns it."""
        copy = private_copy(self.sandbox, program, name)
        self.sections[f"service {name}"] = {"executable": copy, "rate": 250, **keys}
        return self.sandbox.converse(copy, *arguments)

    def write(self):
        self.config.write_text("".join(
            f"[{name}]\n" + "".join(f"{key.replace('_', '-')} = {value}\n"
                                    for key, value in keys.items() if value is not None)
            for name, keys in self.sections.items()))
        return self.config

    def check(self):
        return self.sandbox.profd("serve", "--config", self.write(), "--check", check=False)

    def start(self, **options):
        starts = self.log.count("listening on")
        self.write()
        super().start(**options)
        self.wait_for_log("listening on", starts + 1)
        return self

    def reload(self, answer="reloaded"):
        self.write()
        assert answer in super().reload()

    def wait_for_log(self, text, count=1):
        procfs.wait_until(lambda: self.log.count(text) >= count or self.daemon.poll() is not None,
                          f"'{text}' in the log")
        assert self.log.count(text) >= count, self.log

    def window_times(self, service):
        """The start and the CPU time of each window in the history."""
        return sorted((window["recording"]["start_unix_ns"], sum(window["nodes"]["self_ns"]))
                      for window in self.windows(service))

    @property
    def address(self):
        host, port = re.findall(r"serving http://(\S+):(\d+)", self.log)[-1]
        return host.strip("[]"), int(port)

    def ask(self, path, headers=BEARER, method="GET"):
        """Sends a request, and returns a function that waits for the reply."""
        connection = http.client.HTTPConnection(*self.address, timeout=procfs.PATIENCE_S)
        connection.request(method, path, headers=headers)

        def receive():
            with connection.getresponse() as reply:
                return Reply(reply.status, reply.headers, reply.read())
        return receive

    def get(self, path, **options):
        return self.ask(path, **options)()

    def profile(self, path):
        reply = self.get("/debug/pprof/" + path)
        assert reply.status == 200, reply
        return Pprof(reply.body)

    def metrics(self):
        lines = self.get("/metrics").body.decode().splitlines()
        return {name: float(value)
                for name, value in (line.split() for line in lines if line[0] != "#")}

    def wait_for_metric(self, name, at_least):
        procfs.wait_until(lambda: self.metrics()[name] >= at_least, f"{name} to be {at_least}")


def assert_outage_loses_nothing(fleet, server, outage):
    """`outage()` lets time pass while the server is down. Returns the number of windows."""
    fleet.add_service("web")
    fleet.add_http().add_push(server.url).start()
    server.wait_for(1)
    server.down()
    outage()
    fleet.stop()
    fleet.start()
    fleet.wait_for_windows("web", 1)
    assert fleet.metrics()["profd_push_spool_profiles"] >= 2
    outage()
    server.up()
    server.wait_for(len(fleet.files("web")))
    fleet.stop()
    pushed = sorted((push.profile.time_ns, push.profile.total("cpu")) for push in server.pushes)
    assert pushed == fleet.window_times("web")
    assert not list(fleet.spool.iterdir())
    return len(pushed)
