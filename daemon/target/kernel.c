#include "daemon/target/kernel.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <zlib.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/procfs.h"

/* The coarse clocks advance once a tick. */
unsigned kernel_tick_hz(void)
{
    struct timespec tick;
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (NS_PER_S + tick.tv_nsec / 2) / tick.tv_nsec;
}

/* 1, 0, or -1 if the kernel's configuration cannot be read. zlib reads plain files too. */
static int is_configured(const char *setting)
{
    struct utsname system;
    char line[256];
    uname(&system);
    snprintf(line, sizeof line, "/boot/config-%s", system.release);
    gzFile file = gzopen("/proc/config.gz", "re") ?: gzopen(line, "re");
    if (!file)
        return -1;
    bool found = false;
    while (!found && gzgets(file, line, sizeof line))
        found = strcmp(line, setting) == 0;
    gzclose(file);
    return found;
}

int kernel_timers_use_task_work(void)
{
    return is_configured(KERNEL_TASK_WORK "=y\n");
}

int kernel_perf_paranoid(int *level)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    int result = procfs_read(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &text);
    if (result == 0)
        *level = (int)strtol(text.items, NULL, 10);
    return result;
}
