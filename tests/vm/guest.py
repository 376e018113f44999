"""Runs pytest in a QEMU guest that has systemd as its first process, and no network.

The guest's root is in memory. It sees this machine's /usr and the checkout, both read-only.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys

from harness.sandbox import BUILD, PYTHON, ROOT

WORK = BUILD / "vm"
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
VERDICT = "pytest ended with"
PATIENCE_S = 3600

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
Environment=PROFD_IN_GUEST=1 PROFD_BUILD={build} TEST_PATIENCE_S=300
Environment=PYTHONDONTWRITEBYTECODE=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
ExecStart=/bin/sh /etc/tests.sh
StandardOutput=tty
"""


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def default_package():
    for name in ("linux-image-amd64", "linux-image-generic"):
        depends = subprocess.run(["apt-cache", "depends", name], capture_output=True, text=True)
        if match := re.search(r"Depends: (linux-image-\d\S+)", depends.stdout):
            return match[1]
    sys.exit("apt knows no kernel package; run `apt-get update`, or set VM_KERNEL")


def unpack_kernel(package):
    """The directory that holds the package's files."""
    tree = WORK / package.rpartition("/")[2].removesuffix(".deb")
    if tree.exists():
        return tree
    scratch = WORK / "download"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    if not package.endswith(".deb"):
        output("apt-get", "download", package, cwd=scratch)
        package = next(scratch.glob("*.deb"))
    output("dpkg-deb", "--extract", package, scratch / "tree")
    (scratch / "tree").rename(tree)
    shutil.rmtree(scratch)
    return tree


def copy_module(name, tree, folder, order):
    """Copies it after those that it needs. One that is built in has no file."""
    pattern = re.sub("[-_]", "[-_]", name)
    path = next(tree.glob(f"**/{pattern}.ko*"), None)
    if name in order or not path:
        return
    code = subprocess.run(["xz", "-dcf", path], check=True, stdout=subprocess.PIPE).stdout
    for needed in filter(None, re.search(rb"\0depends=([^\0]*)", code)[1].decode().split(",")):
        copy_module(needed.replace("-", "_"), tree, folder, order)
    (folder / name).write_bytes(code)
    order.append(name)


def build_initramfs(tree, arguments):
    root = WORK / "initramfs"
    shutil.rmtree(root, ignore_errors=True)
    for folder in ("modules", "new", "etc/systemd/system"):
        (root / folder).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root)
    order = []
    for name in MODULES:
        copy_module(name, tree, root / "modules", order)
    command = shlex.join([PYTHON, "-m", "pytest", "-v", "--color=no", *arguments])
    files = {
        "init": INIT.format(modules=" ".join(order)),
        "etc/systemd/system/tests.service": UNIT.format(build=BUILD.relative_to(ROOT)),
        "etc/tests.sh": f'uname -r; ip link set lo up; {command}; echo "{VERDICT} $?"; sleep 1\n',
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


def boot(tree, initramfs, accelerator):
    """Shows the console. Returns pytest's exit status, or None."""
    shares = [word for tag, path in (("usr", "/usr"), ("checkout", ROOT)) for word in (
        "-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on,"
                   "multidevs=remap")]
    qemu = subprocess.Popen(
        ["timeout", "--foreground", str(PATIENCE_S), "qemu-system-x86_64", "-accel", accelerator,
         "-cpu", "max", "-smp", "2", "-m", "2G", "-nodefaults", "-display", "none", "-no-reboot",
         "-serial", "stdio", "-kernel", next(tree.glob("boot/vmlinuz-*")), "-initrd", initramfs,
         "-append", "console=ttyS0 quiet panic=-1 systemd.log_target=null", *shares],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace")
    status = None
    for line in qemu.stdout:
        print(line, end="", flush=True)
        status = int(line.split()[-1]) if line.startswith(VERDICT) else status
    qemu.wait()
    return status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", help="a package's name or file (the distribution's own)")
    parser.add_argument("--accel", default="tcg", help="QEMU's accelerator: tcg, or kvm")
    parser.add_argument("arguments", nargs="+", help="for pytest")
    options = parser.parse_args()
    tree = unpack_kernel(options.kernel or default_package())
    status = boot(tree, build_initramfs(tree, options.arguments), options.accel)
    return "the guest ended before its tests did" if status is None else status


if __name__ == "__main__":
    sys.exit(main())
