/* Gets a session's memfd mapped. No descriptor outlasts the call. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/agent/state.h"

enum {
    WAIT_STEP_NS = 25000,
    WAIT_STEPS = 32
}; /* with timer slack, 2.5 ms */

/* 0 for what is no memfd, such as a temporary file of the program's. */
static uint64_t inode_at(long fd, const char *path)
{
    struct stat status;
    status.st_mode = 0;
    SYSCALL(newfstatat, fd, path, &status, AT_EMPTY_PATH);
    bool is_memfd = (status.st_mode & (S_IFMT | DEFFILEMODE)) == (S_IFREG | DEFFILEMODE);
    return is_memfd && !status.st_nlink ? status.st_ino : 0;
}

/* In another PID namespace the path leads elsewhere, so it is looked at before it is opened. */
static long open_daemons(const struct agent_call *call)
{
    if (inode_at(AT_FDCWD, call->setup.path) != call->setup.inode)
        return -ENOENT;
    long fd = SYSCALL(openat, AT_FDCWD, call->setup.path, O_RDWR | O_CLOEXEC);
    return fd >= 0 || fd == -EMFILE || fd == -ENFILE ? fd : -ENOENT;
}

/* The daemon opens it through procfs meanwhile. */
static bool show_own(long fd, struct agent_reply *reply)
{
    reply->result = (int32_t)fd;
    reply->state = REPLY_HAS_MEMFD;
    /* Unlike nanosleep, ppoll keeps what the kernel saved to restart the thread's own call. */
    for (int i = 0; i < WAIT_STEPS && reply->verdict == VERDICT_NONE; i++) {
        struct timespec step = {0, WAIT_STEP_NS};
        SYSCALL(ppoll, NULL, 0, &step, NULL, 8);
    }
    return reply->verdict == VERDICT_ACCEPTED;
}

long memfd_map(const struct agent_call *call, struct agent_reply *reply)
{
    bool own = !call->setup.inode;
    long fd = own ? SYSCALL(memfd_create, AGENT_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING)
                  : open_daemons(call);
    if (fd < 0)
        return fd;
    uint64_t inode = own ? inode_at(fd, "") : call->setup.inode;
    long view =
        memory_map(call->setup.view_bytes, PROT_READ, MAP_SHARED, (int)fd, call->locked_memory);
    if (view >= 0) {
        SYSCALL(madvise, view, call->setup.view_bytes, MADV_DONTFORK);
        SYSCALL(madvise, view, call->setup.view_bytes, MADV_DONTDUMP);
    }
    bool shared = view >= 0 && (!own || show_own(fd, reply));
    /* Another thread may have closed every descriptor meanwhile, and reused the number. */
    bool still_ours = inode && inode_at(fd, "") == inode;
    if (still_ours)
        SYSCALL(close, fd);
    if (shared && still_ours)
        return view;
    if (view >= 0)
        SYSCALL(munmap, view, call->setup.view_bytes);
    return view < 0 && still_ours ? -ENOMEM : -ETIMEDOUT;
}
