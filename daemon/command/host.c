#include "daemon/command/host.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#define MIN_MEMORY_BYTES (UINT64_C(1) << 20)

static int parse_memory(const char *text, void *field, struct error *error)
{
    int result = option_size(text, field, error);
    if (result == 0 && *(uint64_t *)field < MIN_MEMORY_BYTES)
        return error_set(error, -EINVAL, "'%s' is less than 1M; give a unit, as in 64M", text);
    return result;
}

const struct option_spec host_memory_options[] = {
    {"max-memory", 0, "SIZE", parse_memory, 0, "cap on the memory of all recordings (256M)"},
    {0},
};

void host_prepare(void)
{
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
}

int host_catch_termination(struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* not nohup */
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? error_system(error, -errno, "cannot catch signals") : fd;
}
