#include "daemon/target/kernel.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "common/abi/arch.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/procfs.h"
#include ARCH_HEADER(daemon/target/kernel)

unsigned long kernel_release_of(const struct utsname *system)
{
    /* Debian's `release` keeps a patch level of 0. Its package's version may have an epoch. */
    const char *debian = strstr(system->version, "Debian ");
    const char *text = debian ? debian + strlen("Debian ") : system->release;
    char *next;
    unsigned long major = strtoul(text, &next, 10);
    major = *next == ':' ? strtoul(next + 1, &next, 10) : major;
    unsigned long minor = *next == '.' ? strtoul(next + 1, &next, 10) : 0;
    return KERNEL_RELEASE(major, minor, *next == '.' ? strtoul(next + 1, NULL, 10) : 0);
}

unsigned long kernel_release(void)
{
    struct utsname system;
    uname(&system);
    return kernel_release_of(&system);
}

/* The coarse clocks advance once a tick. */
unsigned kernel_tick_hz(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (NS_PER_S + tick.tv_nsec / 2) / tick.tv_nsec;
}

/* False also if the kernel's configuration cannot be read. zlib reads plain files too. */
static bool is_configured(const char *setting)
{
    struct utsname system;
    char line[256];
    uname(&system);
    snprintf(line, sizeof line, "/boot/config-%s", system.release);
    gzFile file = gzopen("/proc/config.gz", "re") ?: gzopen(line, "re");
    if (!file)
        return false;
    bool found = false;
    while (!found && gzgets(file, line, sizeof line))
        found = strcmp(line, setting) == 0;
    gzclose(file);
    return found;
}

/* A container seldom shows the configuration, but only that tells of a backport. */
bool kernel_timers_use_task_work(void)
{
    return kernel_release() >= KERNEL_TASK_WORK_SINCE || is_configured(KERNEL_TASK_WORK "=y\n");
}

bool kernel_hangs_in_bpf(unsigned long release)
{
    return (release >= KERNEL_RELEASE(5, 19, 0) && release < KERNEL_RELEASE(6, 1, 36)) ||
           (release >= KERNEL_RELEASE(6, 2, 0) && release < KERNEL_RELEASE(6, 3, 10));
}

int kernel_perf_paranoid(int *level)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    int result = procfs_read(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &text);
    if (result == 0)
        *level = (int)strtol(text.items, NULL, 10);
    return result;
}
