#include "daemon/service/supervisor.h"

#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/command.h"
#include "common/base/library.h"

int supervisor_init(struct supervisor *supervisor, struct error *error)
{
    *supervisor = (struct supervisor){0};
    if (!getenv("NOTIFY_SOCKET") && !getenv("LISTEN_PID"))
        return 0;
    void *library = dlopen("libsystemd.so.0", RTLD_NOW);
    if (!library)
        return error_set(error, -ELIBACC, "systemd expects word from profd, but %s", dlerror());
    supervisor->notify = LOOK_UP(library, sd_notify);
    uint64_t watchdog_us = 0;
    if (LOOK_UP(library, sd_watchdog_enabled)(true, &watchdog_us) > 0)
        supervisor->watchdog_ns = watchdog_us * NS_PER_US;
    int count = LOOK_UP(library, sd_listen_fds)(true);
    if (count == 0)
        return 0;
    if (count != 1 ||
        LOOK_UP(library, sd_is_socket)(SD_LISTEN_FDS_START, AF_UNIX, SOCK_STREAM, 1) <= 0)
        return error_set(error, -EINVAL,
                         "the socket unit must have one ListenStream=, with a path, and Accept=no");
    supervisor->socket_fd = SD_LISTEN_FDS_START;
    return 0;
}

void supervisor_tell(const struct supervisor *supervisor, const char *state)
{
    if (supervisor->notify)
        supervisor->notify(false, state);
}

static bool writes_to_journal(void)
{
    struct stat status;
    char identity[48];
    if (fstat(fileno(stderr), &status) < 0)
        return false;
    snprintf(identity, sizeof identity, "%ju:%ju", (uintmax_t)status.st_dev,
             (uintmax_t)status.st_ino);
    return !strcmp(getenv("JOURNAL_STREAM") ?: "", identity);
}

void supervisor_warn(const char *format, ...)
{
    char message[2 * sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    flockfile(stderr);
    if (writes_to_journal())
        fputs(SD_WARNING, stderr);
    command_say("%s", message);
    funlockfile(stderr);
}
