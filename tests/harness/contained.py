"""Usage: contained.py create|enter DENIED-CALL,... COMMAND...

Does a container runtime's last steps, inside namespaces that it was started in: with `create` it
makes all but /proc and /dev/shm read-only; then it drops every capability, installs an allow-list
like Docker's default, and runs the command.
"""

import ctypes
import errno
import os
import struct
import subprocess
import sys

import seccomp

DENIED = """acct add_key bpf chroot clock_settime delete_module fanotify_init finit_module fsconfig
    fsmount fsopen fspick get_mempolicy init_module io_uring_enter io_uring_register io_uring_setup
    kcmp kexec_file_load kexec_load keyctl mbind mount mount_setattr move_mount move_pages
    open_by_handle_at open_tree perf_event_open pidfd_getfd pivot_root process_madvise quotactl
    reboot request_key set_mempolicy setdomainname sethostname setns settimeofday swapoff swapon
    syslog umount2 unshare userfaultfd vhangup""".split()
NEW_NAMESPACES = 0x7e020000
MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, READ_ONLY = 442, -100, 0x8000, 1
PR_CAPBSET_DROP = 24

libc = ctypes.CDLL(None, use_errno=True)


def make_read_only():
    attributes = struct.pack("4Q", READ_ONLY, 0, 0, 0)
    assert libc.syscall(MOUNT_SETATTR, ctypes.c_long(AT_FDCWD), b"/", AT_RECURSIVE, attributes,
                        ctypes.c_long(len(attributes))) == 0, ctypes.get_errno()
    subprocess.run(["mount", "-t", "proc", "proc", "/proc"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "noexec,size=64m", "shm", "/dev/shm"], check=True)


def install_filter(denied):
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for number in range(512):
        try:
            name = seccomp.resolve_syscall(seccomp.Arch.NATIVE, number).decode()
        except ValueError:
            continue
        if name == "clone":
            rules.add_rule(seccomp.ALLOW, name,
                           seccomp.Arg(0, seccomp.MASKED_EQ, NEW_NAMESPACES, 0))
        elif name not in denied:
            rules.add_rule(seccomp.ERRNO(errno.ENOSYS) if name == "clone3" else seccomp.ALLOW, name)
    rules.load()


def main(verb, denied, *command):
    if verb == "create":
        make_read_only()
    for capability in range(64):
        libc.prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)
    install_filter(DENIED + denied.split(","))
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
