#pragma once

#include <errno.h>
#include <unistd.h>

/* Goes on after a signal or a short write, so a failure has its true cause. 0 or a negative errno.
 */
static inline int write_all(int fd, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, bytes - done));
        if (written <= 0)
            return written ? -errno : -EIO;
        done += (size_t)written;
    }
    return 0;
}
