"""A daemon with a config file, and the history that it writes."""

import gzip
import json
import shutil
import signal

import msgpack

from harness import procfs


def private_copy(sandbox, workload, name=None):
    """A program that nothing outside the sandbox runs, so that a config may name it."""
    copy = sandbox.directory / "bin" / (name or workload)
    copy.parent.mkdir(exist_ok=True)
    copy.unlink(missing_ok=True)
    shutil.copy(sandbox.program(workload), copy)
    return copy


def unpack(path):
    return msgpack.unpackb(gzip.decompress(path.read_bytes()))


def span(snapshot):
    """The times at which it begins and ends."""
    start_ns = snapshot["recording"]["start_unix_ns"]
    return start_ns, start_ns + snapshot["recording"]["duration_ns"]


def stamp(unix_ns):
    """For --since and --until."""
    return f"@{unix_ns // 10**9}.{unix_ns % 10**9:09}"


class History:
    def __init__(self, sandbox, directory=None):
        self.sandbox = sandbox
        self.directory = directory or sandbox.directory / "history"
        self.config = sandbox.directory / "profd.conf"
        self.log_file = sandbox.directory / "log"
        self.daemon = None

    def configure(self, services, window="200ms", limits=""):
        """`services` maps each name to the lines of its section."""
        self.config.write_text(
            f"[history]\ndirectory = {self.directory}\nwindow = {window}\n{limits}\n"
            + "".join(f"[service {name}]\n{lines}\n" for name, lines in services.items()))

    def start(self, **options):
        with self.log_file.open("a") as log:
            self.daemon = self.sandbox.serve("--config", self.config, stderr=log, **options)

    def stop(self):
        self.sandbox.profctl("shutdown")
        assert self.daemon.wait(procfs.PATIENCE_S) == 0, self.log

    def reload(self):
        """Returns the daemon's verdict."""
        def verdicts():
            return [line for line in self.log.splitlines() if str(self.config) in line]

        before = len(verdicts())
        self.daemon.send_signal(signal.SIGHUP)
        return procfs.wait_until(lambda: verdicts()[before:], "the reload")[0]

    @property
    def log(self):
        return self.log_file.read_text()

    def state(self):
        return json.loads(self.sandbox.profctl("status", "--json").stdout)["history"]

    def service(self, name):
        return next((each for each in self.state()["services"] if each["name"] == name), {})

    def wait_for_pids(self, name, *pids):
        """Until the service is sampling just these processes."""
        procfs.wait_until(lambda: sorted(pids) == sorted(
            recording["pid"] for recording in self.service(name).get("recordings", ())),
            f"{name} to sample {pids}")

    def files(self, name):
        """In the order of writing."""
        return sorted((self.directory / name).glob("*Z_*.msgpack.gz"),
                      key=lambda path: int(path.name.split("_")[2].partition(".")[0]))

    def wait_for_windows(self, name, count):
        """Until that many more have been saved."""
        goal = self.service(name).get("windows_saved", 0) + count
        procfs.wait_until(lambda: self.service(name).get("windows_saved", 0) >= goal,
                          f"{count} windows of {name}")

    def windows(self, name):
        return [unpack(path) for path in self.files(name)]

    def snapshot(self, *selection):
        return self.sandbox.snapshot("--history", self.directory, *selection)

    def folded(self, *selection):
        return self.sandbox.folded("--history", self.directory, *selection)
