#include "daemon/target/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "common/abi/arch.h"
#include "common/base/cleanup.h"
#include ARCH_HEADER(daemon/target/calls)
#include "daemon/target/procfs.h"

enum {
    TRANSFER_MAX_BYTES = 0x7ffff000
}; /* no one call moves more */

enum stop_effect transfer_stop_effect(const struct procfs_syscall *call)
{
    if (call->running)
        return STOP_RUNNING;
    if (calls_resumes(call->number))
        return STOP_RESUMES;
    if (calls_restarts_timeout(call->number))
        return STOP_RESTARTS_TIMEOUT;
    switch (call->number) {
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_rt_sigsuspend:
        return STOP_RESUMES;
    case SYS_recvfrom:
        return call->arguments[3] & MSG_WAITALL ? STOP_CUTS_TRANSFER : STOP_RESTARTS_TIMEOUT;
    case SYS_recvmsg:
        return call->arguments[2] & MSG_WAITALL ? STOP_CUTS_TRANSFER : STOP_RESTARTS_TIMEOUT;
    case -1: /* in a page fault */
    case SYS_read:
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
    case SYS_flock:
    case SYS_fcntl:
        return STOP_RESTARTS_TIMEOUT;
    case SYS_io_uring_enter: /* it returns early only if it has submitted something */
        return call->arguments[1] ? STOP_CUTS_TRANSFER : STOP_RESTARTS_TIMEOUT;
    default:
        return STOP_CUTS_TRANSFER;
    }
}

static bool is_blocking(int dir, int fd)
{
    char name[32];
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    const char *flags = procfs_read(dir, name, &text) == 0 ? strstr(text.items, "flags:") : NULL;
    return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

static bool is_stream_socket(int dir, int fd)
{
    char path[64], protocol[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d/fd/%d", dir, fd);
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    return strstr(protocol, "TCP") || strstr(protocol, "STREAM");
}

/* Zeroed if there is no such file. */
static struct stat status_of(int dir, int fd)
{
    char name[32];
    struct stat status = {0};
    snprintf(name, sizeof name, "fd/%d", fd);
    fstatat(dir, name, &status, 0);
    return status;
}

/* Whether only a signal, an error or the end makes this call move less than it was asked to. */
static bool moves_all(int dir, int fd, bool writes, uint64_t flags)
{
    struct stat status = status_of(dir, fd);
    if (S_ISCHR(status.st_mode) && major(status.st_rdev) == MEM_MAJOR)
        return minor(status.st_rdev) != 11; /* /dev/zero and its kin; /dev/kmsg gives one record */
    if (flags & (MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE | MSG_ZEROCOPY) ||
        !is_blocking(dir, fd))
        return false;
    if (writes)
        return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || S_ISCHR(status.st_mode);
    return flags & MSG_WAITALL && is_stream_socket(dir, fd);
}

bool transfer_rest(int dir, int memory, uint64_t call[5], uint64_t moved, void *scratch,
                   uint64_t scratch_address, size_t room_bytes)
{
    struct iovec vectors[IOV_MAX], *rest = vectors;
    struct msghdr message = {.msg_iov = (void *)call[2], .msg_iovlen = call[3]};
    uint64_t number = call[0], flags = 0;
    bool is_message = number == SYS_sendmsg || number == SYS_recvmsg;
    bool is_socket_call = is_message || number == SYS_sendto || number == SYS_recvfrom;
    bool writes = number == SYS_write || number == SYS_writev || number == SYS_sendto ||
                  number == SYS_sendmsg;
    if (moved >= TRANSFER_MAX_BYTES)
        return false;
    if (number == SYS_getrandom) {
        call[1] += moved;
        call[2] -= moved;
        return call[2] != 0;
    }
    if (number == SYS_sendfile) { /* the kernel has moved the offset on */
        call[4] -= moved;
        return call[4] && S_ISREG(status_of(dir, (int)call[2]).st_mode) &&
               is_stream_socket(dir, (int)call[1]) && is_blocking(dir, (int)call[1]);
    }
    if (is_socket_call)
        flags = (uint32_t)call[is_message ? 3 : 4];
    if (is_message && !procfs_peek(memory, call[2], &message, sizeof message))
        return false;
    size_t count = 1;
    if (is_message || number == SYS_writev || number == SYS_readv) {
        count = message.msg_iovlen;
        if (count > IOV_MAX ||
            !procfs_peek(memory, (uintptr_t)message.msg_iov, vectors, count * sizeof *vectors))
            return false;
    } else if (is_socket_call || writes || number == SYS_read) {
        vectors[0] = (struct iovec){(void *)call[2], call[3]};
    } else {
        return false;
    }
    for (; count && moved >= rest->iov_len; count--)
        moved -= rest++->iov_len;
    if (!count || !moves_all(dir, (int)call[1], writes, flags))
        return false;
    *rest = (struct iovec){(char *)rest->iov_base + moved, rest->iov_len - moved};

    size_t fitting = room_bytes > sizeof message ? (room_bytes - sizeof message) / sizeof *rest : 0;
    count = count < fitting ? count : fitting;
    /* recvmsg would write to its header, which is read-only there. */
    if (count <= 1 || number == SYS_recvmsg) {
        call[0] =
            is_socket_call ? (writes ? SYS_sendto : SYS_recvfrom) : (writes ? SYS_write : SYS_read);
        call[2] = (uintptr_t)rest->iov_base;
        call[3] = rest->iov_len;
        call[4] = flags;
        return true;
    }
    message =
        (struct msghdr){.msg_iov = (void *)(scratch_address + sizeof message), .msg_iovlen = count};
    memcpy(mempcpy(scratch, &message, sizeof message), rest, count * sizeof *rest);
    call[2] = is_message ? scratch_address : (uintptr_t)message.msg_iov;
    call[3] = is_message ? flags : count;
    return true;
}
