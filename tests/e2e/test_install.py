"""`make install`, `make uninstall` and the Debian package, all in scratch directories."""

import re

import pytest
import yaml

from harness.fleet import TOKEN, Fleet
from harness.installation import assert_profiles, files_under, make
from harness.sandbox import BUILD, ROOT

EXPECTED = """bin/profd bin/profctl include/profd.h lib/profd/libprofd-itt.so
    lib/systemd/system/profd.service lib/systemd/system/profd.socket
    lib/systemd/system/profd@.service share/man/man1/profd.1 share/man/man1/profctl-report.1
    share/man/man5/profd.conf.5 share/bash-completion/completions/profctl
    share/zsh/site-functions/_profd share/fish/vendor_completions.d/profd.fish
    share/doc/profd/docs/fleet.md share/doc/profd/examples/daemonset.yaml""".split()

# A copy-on-write view of this machine without the checkout. Only `upper` is ever written.
SCRATCH_MACHINE = """set -e
mkdir -p upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
mount --rbind /dev root/dev
mount --rbind /sys root/sys
mount -t proc proc root/proc
mount -t tmpfs tmpfs root/run
mkdir -p "root$0" && mount -t tmpfs tmpfs "root$0"
TMPDIR=/tmp HOME=/root PROFD_SOCKET= exec chroot root "$@"
"""


@pytest.mark.parametrize("prefix, config", [("/usr", "etc"), ("/opt/p", "opt/p/etc")])
def test_destdir_gets_every_file_and_gives_all_back_but_the_config(sandbox, prefix, config):
    stage = sandbox.directory / "staged here"
    places, config = (f"DESTDIR={stage}", f"PREFIX={prefix}"), f"{config}/profd/profd.conf"
    make(sandbox, "install", *places, umask=0o077)
    assert {f"{prefix[1:]}/{name}" for name in EXPECTED} | {config} <= files_under(stage)
    assert {path.stat().st_mode & 0o7777 for path in stage.rglob("*")} == {0o644, 0o755}
    unit = (stage / prefix[1:] / "lib/systemd/system/profd.service").read_text()
    assert f"ExecStart={prefix}/bin/profd serve --config /{config}" in unit
    assert "staged" not in unit and not re.search(r"@[A-Z]+@", unit)
    (stage / config).write_text("mine")
    assert "Kept" in make(sandbox, "install", *places).stdout
    for _ in range(2):
        make(sandbox, "uninstall", *places, f"BUILD={sandbox.directory}/unbuilt")
        assert files_under(stage) == {config} and (stage / config).read_text() == "mine"
    assert [path for path in stage.rglob("profd")] == [(stage / config).parent]


def test_an_installed_profd_works_and_outlasts_a_reinstall(sandbox):
    prefix = sandbox.directory / "my tools"
    make(sandbox, "install", f"PREFIX={prefix}")
    sandbox.run(prefix / "bin/profd", "serve", "--check", "--config",
                prefix / "etc/profd/profd.conf")
    running = sandbox.spawn(prefix / "bin/profd", "run", "-o", "idle.msgpack", "--", "sleep", "600")
    make(sandbox, "install", f"PREFIX={prefix}")
    assert running.poll() is None
    assert_profiles(sandbox, folder=prefix / "bin")
    collector = sandbox.run(prefix / "bin/profd", "run", "--", "printenv", "INTEL_LIBITTNOTIFY64")
    assert (prefix / "lib/profd/libprofd-itt.so").samefile(collector.stdout.strip())
    assert "--duration" in sandbox.run("man", "-M", prefix / "share/man", "profd", "attach").stdout
    verdict = sandbox.run("systemd-analyze", "verify", "--man=no",
                          prefix / "lib/systemd/system/profd.service")
    assert "profd" not in verdict.stderr


@pytest.mark.parametrize("prefix", ["relative", "~/.local", "/100%"])
def test_a_prefix_that_units_cannot_hold_is_refused(sandbox, prefix):
    stage = sandbox.directory / "stage"
    result = make(sandbox, "install", f"DESTDIR={stage}/", f"PREFIX={prefix}", check=False)
    assert result.returncode and "absolute path" in result.stderr and not stage.exists()


def test_the_package_passes_lintian_and_works_once_installed(sandbox):
    sandbox.run("packaging/build-deb", cwd=ROOT,
                env={"BUILD": str(BUILD), "DEB_DIR": str(sandbox.directory),
                     "GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory",
                     "GIT_CONFIG_VALUE_0": str(ROOT)})
    package, = sandbox.directory.glob("profd_*.deb")
    lintian = sandbox.spawn("lintian", "--allow-root", "--fail-on", "error", package,
                            stdout=open(sandbox.directory / "lintian", "w"))
    machine = ("unshare", "--mount", "--propagation", "private", "sh", "-c", SCRATCH_MACHINE, ROOT)
    usable = sandbox.run(*machine, "true", check=False).returncode == 0
    if usable:
        (sandbox.directory / "upper/profd.deb").write_bytes(package.read_bytes())
        sandbox.run(*machine, "dpkg", "--no-triggers", "--install", "/profd.deb")
        assert_profiles(sandbox, *machine)
        sandbox.run(*machine, "profd", "serve", "--check", "--config", "/etc/profd/profd.conf")
        assert not list((sandbox.directory / "upper/etc").rglob("*.wants/profd*"))
        sandbox.run(*machine, "dpkg", "--no-triggers", "--remove", "profd")
        left = files_under(sandbox.directory / "upper")
        assert "etc/profd/profd.conf" in left and "usr/bin/profd" not in left
    assert lintian.wait() == 0, (sandbox.directory / "lintian").read_text()
    # The project names no copyright holder.
    assert set(re.findall(r"^W: profd: (\S+)", (sandbox.directory / "lintian").read_text(), re.M)) \
        <= {"copyright-without-copyright-notice"}
    if not usable:
        pytest.skip("lintian passed, but installing takes root, a mount namespace and overlayfs")


def test_the_examples_are_valid_configs(sandbox):
    fleet = Fleet(sandbox)
    token = str(fleet.secret("token", TOKEN))
    config_map, _ = yaml.safe_load_all((ROOT / "packaging/daemonset.yaml").read_text())
    commented = re.sub(r"^#(?=\[|[a-z-]+ =)", "", (ROOT / "systemd/profd.conf").read_text(),
                       flags=re.M)
    for text in (config_map["data"]["profd.conf"], commented):
        assert "\n[push]" in text
        fleet.config.write_text(re.sub(r"/etc/profd/\S*token", token, text))
        sandbox.profd("serve", "--check", "--config", fleet.config)
