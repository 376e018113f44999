#include "daemon/service/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"

#define BLANKS " \t\r\n"

static int trim(char *text, size_t length, const char *path, struct error *error)
{
    const char *start = text, *end = text + length;
    if (strncmp(start, TEXT_BYTE_ORDER_MARK, strlen(TEXT_BYTE_ORDER_MARK)) == 0)
        start += strlen(TEXT_BYTE_ORDER_MARK);
    start += strspn(start, BLANKS);
    while (end > start && end[-1] && strchr(BLANKS, end[-1]))
        end--;
    if (start == end)
        return error_set(error, -EINVAL, "%s is empty", path);
    for (const char *at = start; at < end; at++)
        if (*at < ' ' || *at > '~')
            return error_set(error, -EINVAL, "%s must hold one line of plain ASCII text", path);
    memmove(text, start, end - start);
    memset(text + (end - start), 0, length - (end - start));
    return 0;
}

int secret_read(struct secret *secret, const char *path, struct error *error)
{
    *secret = (struct secret){""};
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_system(error, -errno, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s is not a file", path);
    if (status.st_mode & (S_IROTH | S_IWOTH))
        return error_set(error, -EPERM, "%s is open to every user; run `chmod 600` on it", path);
    if (status.st_size > SECRET_MAX_BYTES)
        return error_set(error, -EFBIG, "%s is longer than %d bytes", path, SECRET_MAX_BYTES);
    ssize_t length = read(fd, secret->text, SECRET_MAX_BYTES);
    if (length < 0)
        return error_system(error, -errno, "cannot read %s", path);
    return trim(secret->text, length, path, error);
}
