#include "daemon/target/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"

static int status_of(pid_t pid, struct procfs_status *status)
{
    AUTO_CLOSE int dir = procfs_open(pid);
    return dir < 0 ? dir : procfs_status(dir, status);
}

/* The oldest ancestor that has all of a process's filters: filters are inherited and only ever
 * added, so with the same number it has the same ones. */
static pid_t filter_origin(pid_t pid, uint32_t filters)
{
    pid_t origin = 0;
    for (struct procfs_status status;
         pid > 0 && status_of(pid, &status) == 0 && status.seccomp_filters >= filters;
         pid = status.parent)
        if (status.seccomp_filters == filters)
            origin = pid;
    return origin;
}

/* Every call that the agent and its stubs make, with arguments that do nothing. */
static bool calls_are_allowed(void)
{
    static const long calls[][5] = {
        {SYS_mmap, 0, 0, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS},
        {SYS_mprotect, 0, 0, PROT_READ | PROT_WRITE},
        {SYS_mremap, 1},
        {SYS_munmap},
        {SYS_munlock},
        {SYS_madvise, 0, 0, MADV_WIPEONFORK},
        {SYS_memfd_create},
        {SYS_newfstatat, -1},
        {SYS_openat, -1, 0, O_RDWR | O_CLOEXEC},
        {SYS_close, -1},
        {SYS_ppoll, 0, 0, 1},
        {SYS_getpid},
        {SYS_gettid},
        {SYS_tgkill},
        {SYS_sigaltstack},
        {SYS_rt_sigaction},
        {SYS_rt_sigprocmask},
        {SYS_rt_sigpending},
        {SYS_rt_sigtimedwait},
        {SYS_rt_sigqueueinfo},
        {SYS_timer_create, 0, 1},
        {SYS_timer_settime, -1},
        {SYS_timer_delete, -1},
        {SYS_restart_syscall},
    };
    for (size_t i = 0; i < LENGTH(calls); i++) {
        const long *call = calls[i];
        if (syscall(call[0], call[1], call[2], call[3], call[4], -1L, 0L) < 0 &&
            (errno == EPERM || errno == ENOSYS || errno == EACCES))
            return false;
    }
    return true;
}

static bool own_filters_allow_agent(void)
{
    pid_t child = _Fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0); /* no core file if a call kills it */
        _exit(!calls_are_allowed());
    }
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool seccomp_allows_agent(const struct procfs_status *thread, pid_t requester)
{
    if (thread->seccomp != SECCOMP_MODE_FILTER)
        return thread->seccomp == SECCOMP_MODE_DISABLED;
    uint32_t filters = thread->seccomp_filters;
    struct procfs_status own;
    if (!filters || status_of(getpid(), &own) < 0 || own.seccomp_filters < filters)
        return false;
    /* A background daemon has lost its ancestors, but has the filters of whoever started it. */
    pid_t origin = filter_origin(thread->tgid, filters);
    return origin &&
           (origin == filter_origin(getpid(), filters) ||
            origin == filter_origin(requester, filters)) &&
           own_filters_allow_agent();
}
