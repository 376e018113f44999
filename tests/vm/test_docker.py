"""Each way in docs/containers.md, under Docker itself and its default seccomp and AppArmor
profiles."""

import os
import re
from pathlib import Path

import pytest

from harness import procfs
from harness.folded import Folded
from harness.sandbox import BUILD, Sandbox
from harness.tolerance import assert_share

DOCKER = BUILD / "docker/usr"
STATE = Path("/run/docker-tests")
SETTINGS = {"PATH": f"{DOCKER}/bin:{DOCKER}/sbin:/usr/bin:/usr/sbin",
            "LD_LIBRARY_PATH": ":".join(map(str, DOCKER.glob("lib/*-linux-gnu")))}
# The image is empty but for these.
FILES = ("--volume", "/usr:/usr:ro", "--volume", f"{BUILD}:{BUILD}:ro", "--network", "none",
         "--env", f"PATH={BUILD}:{BUILD}/workloads:/usr/bin")
LOCKED_DOWN = ("--read-only", "--cap-drop", "ALL", "--security-opt", "no-new-privileges",
               "--user", "1234:1234")

pytestmark = pytest.mark.skipif(not os.environ.get("PROFD_IN_GUEST"), reason="starts Docker")


@pytest.fixture(scope="module", autouse=True)
def engine():
    with Sandbox() as box:
        box.env.update(SETTINGS)
        # For Docker's AppArmor profile, whose parser wants a config.
        box.run("install", "-D", "/dev/null", "/etc/apparmor/parser.conf")
        daemon = box.spawn("dockerd", "--data-root", STATE, "--storage-driver", "vfs",
                           "--bridge", "none", "--iptables=false", "--log-level", "error",
                           "--exec-opt", "native.cgroupdriver=cgroupfs")
        procfs.wait_until(lambda: daemon.poll() is not None or
                          box.run("docker", "ps", check=False).returncode == 0, "Docker to start")
        for name in ("bin", "lib", "lib64"):
            (box.directory / name).symlink_to(f"usr/{name}")
        box.run("sh", "-c", "tar -c bin lib lib64 | docker import - empty")
        yield
        daemon.terminate()
        daemon.wait(procfs.PATIENCE_S)


@pytest.fixture
def host(bpf):
    bpf.env.update(SETTINGS)
    yield bpf
    bpf.run("docker", "rm", "--force", "app", check=False)


def start(host, *command):
    workload = host.converse("docker", "run", "--interactive", "--name", "app", *FILES,
                             *LOCKED_DOWN, "empty", *command)
    workload.pid = int(host.run("docker", "inspect", "--format", "{{.State.Pid}}", "app").stdout)
    status = procfs.fields(workload.pid)
    assert int(status["CapEff"], 16) == 0 and status["Seccomp"] == "2"
    return workload


def assert_full(stacks):
    assert stacks.through("main", "run_rounds") >= 0.8 * stacks.total > 50, stacks
    assert_share(stacks.through("sixty"), stacks.sampled, 0.6)


def test_docker_exec(host):
    workload = start(host, "shares")
    summary = host.run("docker", "exec", "app", "profd", "attach", 1, "-d", "3s").stderr
    assert re.search(r"Engine\s+signal", summary), summary
    saved = re.search(r"Saved in\s+(\S+)", summary)[1]
    output = host.run("docker", "exec", "app", "profctl", "convert", saved, "--format", "folded")
    assert_full(Folded(output.stdout))
    workload.finish()


def test_profd_run_as_the_containers_command(host):
    output = host.run("docker", "run", "--interactive", "--name", "app", *FILES, *LOCKED_DOWN,
                      "empty", "sh", "-ec", """
        profd run -o /dev/shm/run.msgpack -- shares 1 1000 >&2
        profctl convert /dev/shm/run.msgpack --format folded""", input="\n")
    assert_full(Folded(output.stdout))


@pytest.mark.parametrize("way", ["pid", "signals", "cgroup"])
def test_root_on_the_host(host, way):
    workload = start(host, "shares")
    cgroup = procfs.read(workload.pid, "cgroup").strip().removeprefix("0::")
    target = {"pid": [workload.pid], "signals": [workload.pid, "--engine", "signal"],
              "cgroup": ["--cgroup", cgroup]}[way]
    host.profd("attach", *target, "-d", "3s", "-o", "host.msgpack")
    engine = host.saved_snapshot("host.msgpack")["recording"]["engine"]
    assert engine.startswith("signal" if way == "signals" else "bpf")
    assert_full(host.saved_stacks("host.msgpack"))
    workload.finish()


def test_a_second_container_that_shares_the_pids(host):
    workload = start(host, "shares")
    host.run("docker", "run", "--rm", "--privileged", "--pid", "container:app", *FILES,
             "--volume", f"{host.directory}:/out", "empty",
             "profd", "attach", 1, "-d", "3s", "-o", "/out/beside.msgpack")
    assert_full(host.saved_stacks("beside.msgpack"))
    workload.finish()
