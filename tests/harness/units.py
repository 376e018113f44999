"""Units in the guest of `make vm-test`."""

from pathlib import Path

UNITS = Path("/run/systemd/system")
ALONE = "[Unit]\nDefaultDependencies=no\n"  # the guest boots no further than its tests


def fit_to_guest():
    """Adds drop-ins to profd's units."""
    for unit in ("profd.service", "profd.socket", "profd@.service"):
        (UNITS / f"{unit}.d").mkdir(exist_ok=True)
        (UNITS / f"{unit}.d/guest.conf").write_text(ALONE)
    # Emulation is slow enough without a quota.
    (UNITS / "profd.service.d/slow.conf").write_text("[Service]\nTimeoutSec=300\nCPUQuota=100%\n")


def write_unit(name, command, settings=""):
    """A service that runs a workload."""
    (UNITS / f"{name}.service").write_text(
        f"{ALONE}[Service]\nExecStart=/bin/sh -c 'sleep 10000 | {command}'\n"
        f"StandardOutput=null\n{settings}\n")
