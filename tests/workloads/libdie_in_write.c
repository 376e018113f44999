/* Preloaded into profd, kills it at the Nth step that its keeper takes in changing files: halfway
 * through a write, or just after any other. N is $DIE_AT_STEP. Each step goes to stderr first. */
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

static bool is_keeper(void)
{
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    return !strcmp(name, "profd-keeper");
}

static bool is_last_step(const char *call, const char *name)
{
    static long steps;
    const char *limit = getenv("DIE_AT_STEP");
    CHECK(limit);
    dprintf(STDERR_FILENO, "step %s %s\n", call, name);
    return ++steps == strtol(limit, NULL, 10);
}

static int after(long result, const char *call, const char *name)
{
    if (result == 0 && is_keeper() && is_last_step(call, name))
        kill(getpid(), SIGKILL);
    return (int)result;
}

ssize_t write(int fd, const void *bytes, size_t count)
{
    bool fatal = count > 2 && !memcmp(bytes, "\x1f\x8b", 2) && is_last_step("write", "");
    ssize_t result = syscall(SYS_write, fd, bytes, fatal ? count / 2 : count);
    if (fatal)
        kill(getpid(), SIGKILL);
    return result;
}

int fsync(int fd)
{
    struct stat status;
    CHECK(fstat(fd, &status) == 0);
    return after(syscall(SYS_fsync, fd), "fsync", S_ISDIR(status.st_mode) ? "folder" : "file");
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
    return after(syscall(SYS_renameat2, from_dir, from, to_dir, to, 0), "rename", to);
}

int unlinkat(int dir, const char *name, int flags)
{
    return after(syscall(SYS_unlinkat, dir, name, flags), "unlink", basename(name));
}
