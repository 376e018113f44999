/* Wall mode: records where threads are while they are off the CPU, beside any engine.
 *
 * It follows the processes that the books list, and only reads procfs: no thread is signalled or
 * stopped for it. A process whose CPU clock has not moved costs one system call a look. Of the
 * others, the threads that ran lately are read at every look, and the rest only when the clock
 * shows time that those do not explain. Collector thread only. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/recording/cut.h"

struct watcher;

/* 0 or -ENOMEM. */
int watcher_create(const struct engine_context *context, struct watcher **watcher);
void watcher_destroy(struct watcher *watcher);

/* Looks if that is due, and returns how soon it is due again. */
uint64_t watcher_attend(struct watcher *watcher, uint64_t now_ns);
/* Whether no process has run since the last tick. */
bool watcher_is_quiet(const struct watcher *watcher);
/* After a drain: moves into the store what is ripe. */
void watcher_tick(struct watcher *watcher);
/* Looks at every thread now, whatever it costs. */
void watcher_settle(struct watcher *watcher);

/* After that, each adds what is not in the store yet, up to the recording's duration: to a copy,
 * and to the store itself, which must be the watcher's last act. */
int watcher_copy(const struct watcher *watcher, struct profile *copy);
void watcher_finish(struct watcher *watcher);
/* After watcher_copy, once the engine has translated its own ids. */
void watcher_cut(struct watcher *watcher, struct cut *cut);
