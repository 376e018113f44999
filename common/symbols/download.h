/* Fetches a debug file from the debuginfod servers in $DEBUGINFOD_URLS, on a thread of its own, so
 * that no caller has to wait longer than it wants to. libdebuginfod is loaded on first use, since
 * it brings a whole HTTP and TLS stack with it. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct download;

bool download_is_configured(void);

/* NULL if the thread cannot be started. */
struct download *download_start(const char *build_id);
/* Gives up on it, if it is still going. NULL is allowed. */
void download_release(struct download *download);

/* Whether bytes of the file have arrived in the last few seconds. */
bool download_is_flowing(const struct download *download);

/* Waits until it is done, but no longer than `patience_ns` from its start. Returns a descriptor
 * that the download owns, or -EINPROGRESS, -ENOENT if no server has the file, -ELIBACC without the
 * library, or another negative errno. */
int download_wait(struct download *download, uint64_t patience_ns);
