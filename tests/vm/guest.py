"""Runs pytest in a QEMU guest that has systemd as its first process, and no network.

The guest's root is in memory. It sees the checkout and a /usr, both read-only: this machine's, or
for the other architecture that of a sysroot.
"""

import argparse
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from harness.sandbox import BUILD, PYTHON, ROOT

WORK = BUILD / "vm"
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
VERDICT = "pytest ended with"
PATIENCE_S = 4 * 3600
SLOWDOWN = 10  # of an emulated processor

# Debian's name, the console, the emulated processor, and more options. QEMU's own algorithm for
# pointer authentication is far faster than Arm's.
MACHINES = {
    "x86_64": ("amd64", "ttyS0", "max", []),
    "aarch64": ("arm64", "ttyAMA0", "max,pauth-impdef=on", ["-machine", "virt,gic-version=max"]),
}
# What programs need of /etc.
SETTINGS = ("alternatives", "java-*")

INIT = """#!/busybox sh
set -e
for module in {modules}; do /busybox insmod /modules/$module; done
/busybox mount -t tmpfs -o mode=755 root /new
cd /new
/busybox mkdir -p usr checkout proc sys dev run tmp var
/busybox chmod 1777 tmp
for link in bin sbin lib lib64; do /busybox ln -s usr/$link $link; done
/busybox cp -a /etc etc
for share in usr checkout; do
    /busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 $share $share
done
exec /busybox switch_root /new /lib/systemd/systemd --unit=tests.service --show-status=no
"""

UNIT = """[Unit]
DefaultDependencies=no
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
WorkingDirectory=/checkout
Environment=PROFD_IN_GUEST=1 TEST_SLOWDOWN={slowdown} PROFD_BUILD={build} TEST_PATIENCE_S=300
Environment=PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
ExecStart=/bin/sh /etc/tests.sh
StandardOutput=tty
"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def unpack_kernel(package, suite, debian_name):
    """The directory that holds the package's files."""
    tree = WORK / "-".join(filter(None, (Path(package).name.removesuffix(".deb"), suite)))
    if Path(package).is_dir():
        return Path(package)
    if not any(tree.glob("boot/vmlinuz-*")):
        WORK.mkdir(parents=True, exist_ok=True)
        if package.endswith(".deb"):
            output("dpkg-deb", "--extract", package, tree)
        else:
            output("env", f"SUITE={suite}", ROOT / "mk/sysroot", "--alone", debian_name, tree,
                   package)
    return tree


def copy_module(name, tree, folder, order):
    """Copies it after those that it needs. One that is built in has no file."""
    pattern = re.sub("[-_]", "[-_]", name)
    path = next(tree.glob(f"**/modules/*/kernel/**/{pattern}.ko*"), None)
    if name in order or not path:
        return
    code = subprocess.run(["xz", "-dcf", path], check=True, stdout=subprocess.PIPE).stdout
    for needed in filter(None, re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(",")):
        copy_module(needed.replace("-", "_"), tree, folder, order)
    (folder / name).write_bytes(code)
    order.append(name)


def build_initramfs(tree, system, command, slowdown):
    root = WORK / "initramfs"
    shutil.rmtree(root, ignore_errors=True)
    for folder in ("modules", "new", "etc/systemd/system", "etc/ssl"):
        (root / folder).mkdir(parents=True)
    shutil.copy(system / "bin/busybox", root)
    shutil.copy(system / "etc/ssl/openssl.cnf", root / "etc/ssl")
    for folder in (found for pattern in SETTINGS for found in system.glob(f"etc/{pattern}")):
        shutil.copytree(folder, root / "etc" / folder.name, symlinks=True)
    order = []
    for name in MODULES:
        copy_module(name, tree, root / "modules", order)
    files = {
        "init": INIT.format(modules=" ".join(order)),
        "etc/systemd/system/tests.service": UNIT.format(build=BUILD.relative_to(ROOT),
                                                        slowdown=slowdown),
        "etc/tests.sh": f'uname -mr; ip link set lo up; {command}; echo "{VERDICT} $?"; sleep 1\n',
        "etc/hosts": "127.0.0.1 localhost\n",
        "etc/passwd": "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
        "etc/group": "root:x:0:\nnogroup:x:65534:\n",
        "etc/os-release": "ID=profd-guest\n",
        "etc/machine-id": "1" * 32 + "\n",
    }
    for name, text in files.items():
        (root / name).write_text(text)
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    output("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", WORK / "initramfs.cpio",
           cwd=root, input=names)
    return WORK / "initramfs.cpio"


def boot(options, command, more_options=()):
    """Runs a shell command in a new guest, and shows its console. Returns its status, or None."""
    debian_name, console, cpu, machine = MACHINES[options.arch]
    emulated = options.accel == "tcg"
    tree = unpack_kernel(options.kernel or f"linux-image-{debian_name}", options.suite, debian_name)
    initramfs = build_initramfs(tree, options.system, command, SLOWDOWN if emulated else 1)
    shares = [word for tag, path in (("usr", options.system / "usr"), ("checkout", ROOT))
              for word in ("-virtfs", f"local,path={path},mount_tag={tag},security_model=none,"
                                      "readonly=on,multidevs=remap")]
    qemu = subprocess.Popen(
        ["timeout", "--foreground", str(PATIENCE_S), f"qemu-system-{options.arch}", *machine,
         "-accel", options.accel, "-cpu", cpu if emulated else "host", "-smp", "2", "-m", "3G",
         "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
         "-kernel", next(tree.glob("boot/vmlinuz-*")), "-initrd", initramfs,
         "-append", f"console={console} quiet panic=-1 systemd.log_target=null", *shares,
         *more_options],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace")
    status = None
    for line in qemu.stdout:
        print(line, end="", flush=True)
        status = int(line.split()[-1]) if line.startswith(VERDICT) else status
    qemu.wait()
    return status


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=MACHINES, default=platform.machine())
    parser.add_argument("--system", type=Path, default=Path("/"), help="the sysroot, if any")
    parser.add_argument("--kernel", help="a package's name, file or contents (Debian's stock one)")
    parser.add_argument("--suite", default="", help="the Debian release that has the package")
    parser.add_argument("--accel", default="tcg", help="QEMU's accelerator: tcg, or kvm")
    parser.add_argument("arguments", nargs="+", help="for pytest")
    return parser.parse_args()


def main():
    options = parse_options()
    status = boot(options, shlex.join([PYTHON, "-m", "pytest", "-v", "-ra", "--color=no",
                                       "-p", "no:cacheprovider", "-p", "pytest_instafail",
                                       "--instafail", *options.arguments]))
    return "the guest ended before its tests did" if status is None else status


if __name__ == "__main__":
    sys.exit(main())
