"""A private directory and socket, and the processes that use them."""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import msgpack

from harness import procfs
from harness.client import Client
from harness.folded import Folded
from harness.workload import Workload

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PROFD_BUILD", "build")
WORKLOAD_SOURCES = ROOT / "tests/workloads"
PYTHON = "/usr/bin/python3"
IS_ROOT = os.geteuid() == 0


class Sandbox:
    """Starts processes, and at `close` ends those and no others.

    Everything runs as the caller, unless the sandbox is `restricted`: then it runs as an ordinary
    user, and profd can use neither bpf nor perf_event_open.
    """

    def __init__(self, restricted=False):
        self.restricted = restricted
        self.directory = Path(tempfile.mkdtemp(prefix="profd-test-"))
        self.socket = self.directory / "socket"
        self.env = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "LC_ALL": "C.UTF-8",
                    "HOME": str(self.directory), "TMPDIR": str(self.directory),
                    "PROFD_SOCKET": str(self.socket), "DEBUGINFOD_URLS": ""}
        self.account = {}
        self._processes = []
        if restricted and IS_ROOT:
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.directory, nobody.pw_uid, nobody.pw_gid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        daemon = self.daemon_pid()
        if daemon and daemon != os.getpid():
            os.kill(daemon, signal.SIGKILL)
        for process in self._processes:
            self.end(process)
        shutil.rmtree(self.directory, ignore_errors=True)

    @staticmethod
    def end(process):
        """Kills a spawned process and its descendants."""
        if process.returncode is None:
            family = [process.pid]
            for pid in family:
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
                    family += procfs.children(pid)
            for pid in reversed(family):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
        process.wait()

    def reachable(self, path):
        """The file, or a copy where the sandbox's user may not be able to enter the checkout."""
        if not self.account:
            return path
        copy = self.directory / path.name
        if not copy.exists():
            shutil.copyfile(path, copy)
            copy.chmod(0o755)
        return copy

    def program(self, name):
        """The path of profd, profctl, or a built workload."""
        folder = BUILD if name in ("profd", "profctl") else BUILD / "workloads"
        return self.reachable(folder / name)

    def spawn(self, *command, env=None, **options):
        """A Popen in a session of its own, which profd may trace. `env` adds to the sandbox's."""
        options = {"stdin": subprocess.DEVNULL, "cwd": self.directory, "start_new_session": True,
                   **self.account, **options}
        launcher = self.program("launch")
        process = subprocess.Popen([str(word) for word in (launcher, *command)],
                                   env={**self.env, **(env or {})}, **options)
        self._processes = [old for old in self._processes if old.returncode is None] + [process]
        procfs.wait_until(lambda: not _runs(process.pid, launcher), f"{command} to start")
        return process

    def run(self, *command, check=True, input=None, timeout=procfs.PATIENCE_S, **options):
        """Like subprocess.run, with output captured as text unless `text=False`."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(*command, **options)
        stdout, stderr = process.communicate(input, timeout)
        assert not check or process.returncode == 0, f"{command}: {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def converse(self, *command, **options):
        """Starts a command that talks as workloads do, and waits until it is ready."""
        workload = Workload(
            self.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options))
        workload.expect("ready")
        return workload

    def workload(self, name, *arguments, **options):
        return self.converse(self.program(name), *arguments, **options)

    def profd_command(self, *arguments):
        """Words for `spawn`, `run` or `converse`, to be given first."""
        denial = ["--deny-kernel-sampling"] if self.restricted else []
        return [*denial, self.program("profd"), *arguments]

    def profd(self, *arguments, **options):
        return self.run(*self.profd_command(*arguments), **options)

    def profctl(self, *arguments, **options):
        return self.run(self.program("profctl"), *arguments, **options)

    def serve(self, *arguments, **options):
        """Starts the daemon in the foreground, and waits until it listens."""
        daemon = self.spawn(*self.profd_command("serve", *arguments), **options)
        procfs.wait_until(lambda: daemon.poll() is not None or self.daemon_pid() == daemon.pid,
                          "the daemon to listen")
        assert daemon.returncode is None, f"profd serve ended with {daemon.returncode}"
        return daemon

    def daemon_pid(self):
        """Who listens on this sandbox's socket, or None."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(1)
            if connection.connect_ex(str(self.socket)) != 0:
                return None
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            return struct.unpack("3i", credentials)[0]

    def folded(self, *selection):
        return Folded(self.profctl("dump", "--format", "folded", *selection).stdout)

    def saved_stacks(self, file):
        return Folded(self.profctl("convert", file, "--format", "folded").stdout)

    def saved_snapshot(self, file):
        return msgpack.unpackb((self.directory / file).read_bytes())

    def snapshot(self, *selection):
        """The map that `profctl dump` writes."""
        return msgpack.unpackb(self.profctl("dump", *selection, text=False).stdout)

    def notes(self):
        """The snapshot's remarks to its reader, one a line."""
        return "\n".join(self.snapshot()["notes"]["text"])

    def thread_times(self):
        """The CPU time that the snapshot gives each thread, in nanoseconds, by name."""
        threads = self.snapshot()["threads"]
        return dict(zip(threads["name"], threads["kernel_ns"]))

    def connect(self):
        return Client(self.socket)

    def status(self, pid):
        with self.connect() as client:
            return client.status(pid)

    def ledger(self, pid):
        """The figures of the target's newest recording."""
        return self.status(pid)["recording"]

    def attach(self, target, *options):
        """Attaches to a busy workload or process, and waits for the first sample."""
        self.profd("attach", target.pid, *options)
        self.wait_for_samples(target.pid, 1)

    def wait_for_samples(self, pid, count):
        with self.connect() as client:
            client.wait_for_samples(pid, count)

    def profile(self, workload, cpu_s, *options):
        """Samples a workload for that much CPU time, finishes it, and returns its stacks."""
        self.profd("attach", workload.pid, *options)
        workload.run_for(cpu_s)
        self.profctl("detach", "--pid", workload.pid)
        workload.finish()
        return self.folded("--pid", workload.pid)


def _runs(pid, program):
    try:
        return os.path.samefile(f"/proc/{pid}/exe", program)
    except OSError:
        return False
