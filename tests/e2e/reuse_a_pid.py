"""Run as the first process of a new PID namespace: gives a dead target's pid to a stranger."""

import os
import signal
from pathlib import Path

from harness import procfs, traces
from harness.sandbox import Sandbox


def main(sandbox):
    daemon = sandbox.serve()
    target = sandbox.workload("shares")
    sandbox.attach(target)
    sandbox.wait_for_samples(target.pid, 50)

    # profd must not see the pid vacant.
    daemon.send_signal(signal.SIGSTOP)
    procfs.wait_until(lambda: traces.is_stopped(daemon.pid), "the daemon to stop")
    sandbox.end(target.process)
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(target.pid - 1))
    stranger = sandbox.workload("masked", "open")
    assert stranger.pid == target.pid
    before = traces.signal_state(stranger.pid), procfs.read(stranger.pid, "maps")
    daemon.send_signal(signal.SIGCONT)

    stranger.run_for(0.3)
    assert sandbox.status(target.pid)["state"] == "exited"
    assert sandbox.profctl("start", check=False).returncode == 1
    stranger.run_for(0.1)
    assert (traces.signal_state(stranger.pid), procfs.read(stranger.pid, "maps")) == before
    stacks = sandbox.folded()
    assert stacks.through("sixty") > 0 and stacks.through("while_open") == 0
    stranger.finish()


if __name__ == "__main__":
    assert os.getpid() == 1, "this sets the next pid, so it needs a PID namespace of its own"
    with Sandbox() as box:
        main(box)
