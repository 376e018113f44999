/* Finds the file behind one of a process's mappings. The target chooses what its paths lead to, so
 * a file counts only if it is known to be the mapped one, or is no secret anyway. */
#pragma once

#include <sys/stat.h>

#include "daemon/target/maps.h"

#define MAPPED_FILE_NO_INODE UINT64_MAX /* with this in an entry, its path is all that is kept */

/* Whether the entry's path leads to its file, without links, and every user may read that. */
bool mapped_file_is_public(const struct maps_entry *entry);

/* An O_PATH descriptor of a regular file, with its `status`; or -ENOENT. `owner` is NULL if the
 * process in `dir` has the mapping now. Otherwise it may have gone on to another program or user,
 * or be a relative of the one that had it, and `owner` is the user who is to see the names. */
int mapped_file_locate(int dir, const struct maps_entry *entry, const uid_t *owner,
                       struct stat *status);
