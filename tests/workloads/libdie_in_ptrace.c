/* Preloaded into profd, kills it just after its Nth ptrace call. N is $DIE_AFTER_PTRACE. The
 * process that makes those calls for it dies too, unless $SPARE_HOLDER is set. */
#include <dlfcn.h>
#include <stdarg.h>

#include "tests/workloads/workload.h"

static pid_t daemon_pid;

__attribute__((constructor)) static void start(void)
{
    daemon_pid = getpid();
}

long ptrace(int request, ...)
{
    static long calls;
    va_list arguments;
    va_start(arguments, request);
    pid_t pid = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *);
    void *data = va_arg(arguments, void *);
    va_end(arguments);

    long (*real_ptrace)(int, ...) = dlsym(RTLD_NEXT, "ptrace");
    const char *limit = getenv("DIE_AFTER_PTRACE");
    CHECK(real_ptrace && limit);
    long last_call = strtol(limit, NULL, 10);
    long result = real_ptrace(request, pid, address, data);
    if (__atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) == last_call) {
        kill(daemon_pid, SIGKILL);
        if (!getenv("SPARE_HOLDER"))
            kill(getpid(), SIGKILL);
    }
    return result;
}
