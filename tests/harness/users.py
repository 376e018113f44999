"""Several users on one machine. They are ids that no account has."""

import json
import os
import shutil
import subprocess

import pytest

from harness.sandbox import PYTHON

ALICE, BOB, TEAM = 61001, 61002, 61100


def yama_scope():
    path = "/proc/sys/kernel/yama/ptrace_scope"
    return int(open(path).read()) if os.path.exists(path) else 0


def as_user(uid, groups=None):
    return ("setpriv", f"--reuid={uid}", f"--regid={uid}",
            f"--groups={groups}" if groups else "--clear-groups")


class Machine:
    """A sandbox that several users can enter."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        sandbox.directory.chmod(0o1777)
        for name in ("profd", "profctl"):
            shutil.copy(sandbox.program(name), sandbox.directory)

    def run(self, uid, program, *arguments, groups=None):
        return self.sandbox.run(*as_user(uid, groups), f"./{program}", *arguments, check=False)

    def process(self, *prefix, setup=""):
        """An idle process, which has run `setup` and may run more, a line at a time."""
        return self.sandbox.converse(*prefix, PYTHON, "-c", f"""
import ctypes, os, sys
prctl = ctypes.CDLL(None).prctl
{setup}
print("ready", flush=True)
for line in sys.stdin: exec(line)""")

    def pids(self, uid):
        targets = json.loads(self.run(uid, "profctl", "status", "--json").stdout)["targets"]
        return {target["pid"] for target in targets}

    def with_empty_run_and_tmp(self, script):
        """Runs a script where the default sockets are its own."""
        self.require("unshare", "--mount")
        return self.sandbox.run("unshare", "--mount", "sh", "-ec", f"""
            mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /tmp; unset PROFD_SOCKET
            alice() {{ {" ".join(as_user(ALICE))} "$@"; }}
            await() {{ until "$@" >/dev/null 2>&1; do sleep 0.01; done; }}
            {script}""", stderr=subprocess.STDOUT).stdout

    def require(self, *command):
        if self.sandbox.run(*command, "true", check=False).returncode:
            pytest.skip(f"{' '.join(command)} is not permitted here")
