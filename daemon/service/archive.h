/* Writes a history, and keeps it within its limits. One thread at a time.
 *
 * A window is written under another name, synced and then renamed, so one that has its name is
 * whole. Only files with a window's name are ever removed. */
#pragma once

#include "common/history/windows.h"
#include "common/profile/profile.h"
#include "daemon/service/settings.h"

struct archive;

/* Makes the directory if need be. -EBUSY if another daemon writes to it. */
int archive_open(const char *directory, struct archive **archive, struct error *error);
void archive_close(struct archive *archive);

/* Whether `directory` is the one that it holds. From any thread. */
bool archive_is_at(const struct archive *archive, const char *directory);

int archive_save(struct archive *archive, const char *service, const struct profile *profile,
                 struct error *error);

/* Removes the windows that are too old, and then the first written until the rest fit. Setting the
 * clock makes no window older. The last one written stays for its age, whatever its size. */
int archive_prune(struct archive *archive, const struct history_settings *limits,
                  struct error *error);

/* Fills an empty list with the windows that end after a time, of one service or of all for NULL.
 * Unlike windows_scan(), it does not go to the disk. 0 or -ENOMEM. */
int archive_list(const struct archive *archive, const char *service, uint64_t since_unix_ns,
                 struct windows *windows);

uint64_t archive_bytes(const struct archive *archive);
