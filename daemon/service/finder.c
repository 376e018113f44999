#include "daemon/service/finder.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

/* By then a child is known to its parent's recording, and a daemon has left its launcher. */
#define NEWBORN_NS (250 * NS_PER_MS)
#define MAX_NEW_PIDS 500
#define MAX_DEPTH 64
#define DELETED " (deleted)"

struct program {
    char path[PATH_MAX]; /* as the kernel shows it */
    struct stat status;
};

/* The path is compared first, since a stat of any process's program could hang. The same path in a
 * container is another file. */
static bool runs(pid_t pid, const struct program *program)
{
    char link[32], path[PATH_MAX + sizeof DELETED];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    ssize_t length = readlink(link, path, sizeof path - 1);
    size_t wanted = strlen(program->path);
    if (length < (ssize_t)wanted || memcmp(path, program->path, wanted) != 0)
        return false;
    path[length] = '\0';
    bool deleted = !strcmp(path + wanted, DELETED);
    struct stat status;
    return (deleted || !path[wanted]) && stat(link, &status) == 0 &&
           status.st_dev == program->status.st_dev &&
           (deleted || status.st_ino == program->status.st_ino);
}

static bool has_such_ancestor(pid_t parent, const struct program *program)
{
    for (int depth = 0; parent > 0 && depth < MAX_DEPTH; depth++) {
        if (runs(parent, program))
            return true;
        AUTO_CLOSE int dir = procfs_open(parent);
        struct procfs_stat stat;
        parent = dir >= 0 && procfs_stat(dir, &stat) == 0 ? stat.parent : 0;
    }
    return false;
}

static bool qualifies(struct finder *finder, pid_t pid, const struct program *program, bool topmost)
{
    if (!runs(pid, program) || pid == getpid())
        return false;
    AUTO_CLOSE int dir = procfs_open(pid);
    struct procfs_status status;
    struct procfs_stat stat;
    if (dir < 0 || procfs_status(dir, &status) < 0 || status.tgid != pid ||
        procfs_stat(dir, &stat) < 0 || (topmost && has_such_ancestor(stat.parent, program)))
        return false;
    bool newborn = clock_read_ns(CLOCK_BOOTTIME) - stat.start_ns < NEWBORN_NS;
    finder->saw_newborn |= newborn;
    return !newborn;
}

/* A pid is tried at several looks, since its exec may come a while after its fork. */
static int list_candidates(struct finder *finder, bool thorough, pid_list *pids)
{
    pid_t *last = finder->last_pids, oldest = last[FINDER_LOOKS_REMEMBERED - 1];
    memmove(last + 1, last, (FINDER_LOOKS_REMEMBERED - 1) * sizeof *last);
    last[0] = procfs_last_pid();
    if (thorough || finder->saw_newborn || !oldest || last[0] < oldest ||
        last[0] - oldest > MAX_NEW_PIDS) {
        finder->searched_ns = clock_now_ns();
        return procfs_processes(pids);
    }
    pids->count = 0;
    for (pid_t pid = oldest + 1; pid <= last[0]; pid++)
        if (ARRAY_PUSH(pids, pid) < 0)
            return -ENOMEM;
    return 0;
}

int finder_look(struct finder *finder, const char *executable, bool topmost, bool thorough,
                pid_list *pids)
{
    int result = list_candidates(finder, thorough, pids);
    finder->saw_newborn = false;
    struct program program;
    if (result < 0)
        return result;
    if (!realpath(executable, program.path) || stat(program.path, &program.status) < 0)
        return -errno;
    ARRAY_KEEP(pid, pids, qualifies(finder, *pid, &program, topmost));
    return 0;
}
