#include "common/base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/same_file.h"

#define MAX_LINKS 40

/* Moves to the directory of `path`, which is relative to the present one, and names the entry. */
static int enter(struct output_file *file, char *path)
{
    char *slash = strrchr(path, '/');
    char *entry = strdup(slash ? slash + 1 : path);
    if (!entry)
        return -ENOMEM;
    if (slash)
        slash[1] = '\0';
    int directory = openat(file->entry ? file->directory : AT_FDCWD, slash ? path : ".",
                           O_PATH | O_DIRECTORY | O_CLOEXEC);
    int result = directory < 0 ? -errno : 0;
    if (file->entry)
        close(file->directory);
    free(file->entry);
    file->directory = directory;
    file->entry = entry;
    return *entry || result ? result : -ENOENT;
}

/* Follows links to the entry that they name, which need not exist. Returns 1 if they lead into
 * procfs, as /dev/stdout does: that is an open file and not a place. */
static int locate(struct output_file *file, const char *path)
{
    char next[PATH_MAX];
    if (snprintf(next, sizeof next, "%s", path) >= (int)sizeof next)
        return -ENAMETOOLONG;
    for (int links = 0; links < MAX_LINKS; links++) {
        int result = enter(file, next);
        if (result < 0)
            return result;
        struct statfs system;
        if (fstatfs(file->directory, &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
            return 1;
        ssize_t length = readlinkat(file->directory, file->entry, next, sizeof next - 1);
        if (length < 0)
            return 0;
        next[length] = '\0';
    }
    return -ELOOP;
}

static int name_temporary(struct output_file *file)
{
    if (asprintf(&file->temporary, ".profd-%d-%" PRIx64, getpid(), clock_now_ns()) >= 0)
        return 0;
    file->temporary = NULL;
    return -ENOMEM;
}

static int fd_or_errno(int fd)
{
    return fd < 0 ? -errno : fd;
}

/* A file without a name leaves nothing behind if the process is killed. NFS has none such. */
static int open_replacement(struct output_file *file)
{
    int fd = openat(file->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd_or_errno(fd);
    if (name_temporary(file) < 0)
        return -ENOMEM;
    return fd_or_errno(
        openat(file->directory, file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
}

static bool is_standard_output(const struct stat *status)
{
    struct stat own;
    return fstat(STDOUT_FILENO, &own) == 0 && is_same_file(&own, status);
}

static int open_standard_output(void)
{
    return fd_or_errno(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

static int open_path(struct output_file *file, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT) /* also a link that the kernel would not let us follow */
        return -errno;
    int direct = exists && !S_ISREG(old.st_mode) ? 1 : locate(file, path);
    if (direct < 0)
        return direct;
    if (direct) {
        if (file->entry)
            close(file->directory);
        free(TAKE(file->entry));
        return exists && is_standard_output(&old)
                   ? open_standard_output()
                   : fd_or_errno(open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
    }
    if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
        return -errno;
    AUTO_CLOSE int fd = open_replacement(file);
    if (fd >= 0 && exists) {
        /* Only root can give a file away; anybody else becomes its owner. */
        if (fchown(fd, old.st_uid, old.st_gid) < 0 && errno != EPERM && errno != EINVAL)
            return -errno;
        if (fchmod(fd, old.st_mode & ACCESSPERMS) < 0 && errno != EPERM)
            return -errno;
    }
    return take_fd(&fd);
}

int output_file_open(struct output_file *file, const char *path, struct error *error)
{
    bool standard = !path || strcmp(path, "-") == 0;
    const char *name = standard ? "standard output" : path;
    *file = (struct output_file){.name = strdup(name)};
    int fd = !file->name ? -ENOMEM : standard ? open_standard_output() : open_path(file, path);
    if (fd >= 0) {
        file->stream = fdopen(fd, "w");
        if (file->stream)
            return 0;
        close(fd);
        fd = -ENOMEM;
    }
    output_file_deinit(file);
    return error_system(error, fd, "cannot write %s", name);
}

bool output_file_is_terminal(const struct output_file *file)
{
    return isatty(fileno(file->stream));
}

static int put_in_place(struct output_file *file)
{
    int fd = fileno(file->stream);
    if (fsync(fd) < 0)
        return -errno;
    if (!file->temporary) {
        char self[32];
        snprintf(self, sizeof self, "/proc/self/fd/%d", fd);
        if (name_temporary(file) < 0)
            return -ENOMEM;
        if (linkat(AT_FDCWD, self, file->directory, file->temporary, AT_SYMLINK_FOLLOW) < 0)
            return -errno;
    }
    if (renameat(file->directory, file->temporary, file->directory, file->entry) < 0)
        return -errno;
    free(TAKE(file->temporary));
    return 0;
}

int output_file_commit(struct output_file *file, struct error *error)
{
    int result = 0;
    if (fflush(file->stream) != 0 || ferror(file->stream))
        result = errno ? -errno : -EIO;
    else if (file->entry)
        result = put_in_place(file);
    return result < 0 ? error_system(error, result, "cannot write %s", file->name) : 0;
}

void output_file_deinit(struct output_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary)
        unlinkat(file->directory, file->temporary, 0);
    if (file->entry && file->directory >= 0)
        close(file->directory);
    free(file->temporary);
    free(file->entry);
    free(file->name);
    *file = (struct output_file){0};
}

const char *output_file_scratch(const char *directory)
{
    return access(directory, W_OK) == 0 ? directory : "/dev/shm";
}
