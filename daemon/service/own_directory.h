/* A directory that one daemon has to itself. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

/* Makes it if need be, private to its owner, and returns a descriptor that holds its lock. `what`
 * it is for, such as "history", goes into messages. */
int own_directory_claim(const char *path, const char *what, struct error *error);
/* Somebody may have removed it, to make room. Then `fd` comes to stand for a new one, in one step.
 */
int own_directory_renew(int fd, const char *path, const char *what, struct error *error);

/* Writes a file that is whole if it has its name, and lasts a power cut: first as `unfinished` in
 * `directory`, which is not left behind, and then renamed into `folder`. Returns the bytes that it
 * takes on the disk, or a negative errno. */
int64_t own_directory_write(int directory, const char *unfinished, int folder, const char *name,
                            const void *bytes, size_t count);
