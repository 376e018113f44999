#include "common/symbols/safe_open.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/base/cleanup.h"

int safe_open_path(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd = root == SAFE_OPEN_OWN_ROOT ? open(path, O_PATH | O_CLOEXEC)
                                        : (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

int safe_reopen(int located)
{
    struct stat status;
    if (fstat(located, &status) < 0 || !S_ISREG(status.st_mode))
        return -ENOEXEC;
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", located);
    int fd = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

int safe_open(int root, const char *path)
{
    AUTO_CLOSE int located = safe_open_path(root, path);
    return located < 0 ? located : safe_reopen(located);
}
