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

uint64_t archive_bytes(const struct archive *archive);
