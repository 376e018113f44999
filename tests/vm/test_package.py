"""The Debian package's life under a real systemd. It is installed on a layer over /usr."""

import shutil
from pathlib import Path

import pytest

from harness import procfs
from harness.sandbox import BUILD
from harness.units import fit_to_guest, write_unit

OURS = ("profd.service", "profd.socket", "profd@app.service")


@pytest.fixture
def package(sandbox):
    packages = sorted(BUILD.glob("profd_*.deb"), key=lambda path: path.stat().st_mtime)
    if not packages:
        pytest.skip("needs `make deb`, which packs only for the build machine's architecture")
    for folder in ("/run/upper", "/run/work", "/var/lib/dpkg", "/var/log"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    sandbox.run("mount", "-t", "overlay", "overlay", "/usr",
                "-o", "lowerdir=/usr,upperdir=/run/upper,workdir=/run/work")
    fit_to_guest()
    write_unit("app", sandbox.program("shares"))
    # This machine's /usr may be a container's, which forbids packages to touch services. And the
    # package does not depend on procps.
    for name in ("/usr/sbin/policy-rc.d", "/usr/bin/kill"):
        Path(name).unlink(missing_ok=True)
    del sandbox.env["PROFD_SOCKET"]
    yield packages[-1]
    sandbox.run("systemctl", "stop", "app", *OURS, check=False)
    sandbox.run("umount", "--lazy", "/usr")
    shutil.rmtree("/var/lib/profd", ignore_errors=True)


def test_install_upgrade_remove_and_purge(sandbox, package):
    def dpkg(*arguments):
        sandbox.run("dpkg", "--force-depends", *arguments)

    def show(name, *units):
        return sandbox.run("systemctl", "show", "--value", "-p", name, *units).stdout.split()

    def await_stacks():
        procfs.wait_until(lambda: "sixty" in sandbox.run(
            "/usr/bin/profctl", "dump", "--since", "5s", "--format", "folded", check=False).stdout,
            "the unit's stacks")

    dpkg("--install", package)
    assert show("ActiveState", *OURS) == ["inactive"] * 3
    assert show("UnitFileState", "profd") == ["disabled"]
    sandbox.run("systemctl", "start", "app")
    sandbox.run("systemctl", "enable", "--now", "profd", "profd@app")
    await_stacks()
    sandbox.run("systemctl", "reload", "profd")
    assert show("ActiveState", *OURS) == ["active"] * 3

    before = show("MainPID", "profd")
    dpkg("--install", package)
    assert show("ActiveState", *OURS) == ["active"] * 3 and show("MainPID", "profd") != before
    await_stacks()

    dpkg("--remove", "profd")
    assert show("ActiveState", *OURS) == ["inactive"] * 3
    dpkg("--purge", "profd")
    assert not Path("/etc/profd").exists() and list(Path("/var/lib/profd/app").iterdir())
    assert not list(Path("/etc/systemd/system").glob("*/profd.*"))
