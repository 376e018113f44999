#include "common/history/windows.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define SUFFIX ".msgpack.gz"
#define DATE_FORMAT "%Y%m%dT%H%M%S"
#define MAX_SECONDS UINT64_C(6000000000) /* sums of such times still fit */

int windows_default_directory(char path[PATH_MAX], struct error *error)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (geteuid() == 0)
        snprintf(path, PATH_MAX, HISTORY_SYSTEM_DIRECTORY);
    else if (state && *state == '/')
        snprintf(path, PATH_MAX, "%s/profd", state);
    else if (home && *home == '/')
        snprintf(path, PATH_MAX, "%s/.local/state/profd", home);
    else
        return error_set(error, -ENOENT, "HOME is not set, so name the history's directory");
    return 0;
}

struct window_path window_path(const struct windows *windows, const struct window *window)
{
    struct window_path path;
    char date[32];
    struct tm time;
    gmtime_r(&(time_t){(time_t)(window->start_unix_ns / NS_PER_S)}, &time);
    strftime(date, sizeof date, DATE_FORMAT, &time);
    snprintf(path.text, sizeof path.text,
             "%s/%s.%09" PRIu64 "Z_%" PRIu64 ".%09" PRIu64 "s_%" PRIu64 SUFFIX,
             window_service(windows, window), date, window->start_unix_ns % NS_PER_S,
             window->duration_ns / NS_PER_S, window->duration_ns % NS_PER_S, window->sequence);
    return path;
}

/* A name is a window's if that window would be given exactly this name. */
static bool parse_name(const struct windows *windows, const char *name, struct window *window)
{
    struct tm time = {0};
    char *rest = strptime(name, DATE_FORMAT, &time);
    uint64_t numbers[4] = {0}, start_s = (uint64_t)timegm(&time);
    for (size_t i = 0; rest && i < LENGTH(numbers); i++)
        numbers[i] = strtoull(rest + strcspn(rest, "0123456789"), &rest, 10);
    window->start_unix_ns = start_s * NS_PER_S + numbers[0];
    window->duration_ns = numbers[1] * NS_PER_S + numbers[2];
    window->sequence = numbers[3];
    return rest && start_s < MAX_SECONDS && numbers[1] < MAX_SECONDS && numbers[3] < INT64_MAX &&
           !strcmp(strchr(window_path(windows, window).text, '/') + 1, name);
}

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

static int scan_service(struct windows *windows, int directory, const char *service, bool sizes)
{
    AUTO_CLOSE int fd = openat(directory, service, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO(close_folder) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : -errno;
    take_fd(&fd);
    struct window window = {.service = string_pool_intern(&windows->services, service)};
    for (const struct dirent *entry; window.service && (entry = readdir(folder));) {
        struct stat status = {0};
        if (!parse_name(windows, entry->d_name, &window) ||
            (sizes && fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0))
            continue;
        window.bytes = (uint64_t)status.st_blocks * S_BLKSIZE;
        if (ARRAY_PUSH(&windows->list, window) < 0)
            return -ENOMEM;
    }
    return windows->services.failure;
}

int windows_scan(struct windows *windows, const char *directory, const char *service, bool sizes,
                 struct error *error)
{
    AUTO(close_folder) DIR *top = opendir(directory);
    if (!top && errno == EACCES)
        return error_set(error, -EACCES,
                         "the history in %s is private to its owner; read it as that user (sudo)",
                         directory);
    if (!top)
        return error_system(error, -errno, "cannot open the history in %s", directory);
    for (const struct dirent *entry; (entry = readdir(top));) {
        const char *name = entry->d_name;
        bool wanted = history_name_is_valid(name) && (!service || !strcmp(name, service));
        int result = wanted ? scan_service(windows, dirfd(top), name, sizes) : 0;
        if (result < 0)
            return error_system(error, result, "cannot read %s/%s", directory, name);
    }
    return 0;
}

void windows_deinit(struct windows *windows)
{
    string_pool_deinit(&windows->services);
    ARRAY_FREE(&windows->list);
}

static int compare_times(const void *left, const void *right)
{
    const struct window *a = left, *b = right;
    return ORDER(a->start_unix_ns, b->start_unix_ns) ?: ORDER(a->sequence, b->sequence);
}

void windows_sort_by_time(struct windows *windows)
{
    ARRAY_SORT(&windows->list, compare_times);
}
