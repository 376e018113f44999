/* The files of a history: a folder for each service, and in it a gzipped snapshot for each window.
 * A file's name says which time it covers, so that a range is found without opening any. */
#pragma once

#include <limits.h>

#include "common/base/error.h"
#include "common/base/string_pool.h"
#include "common/history/name.h"

#define HISTORY_SYSTEM_DIRECTORY "/var/lib/profd"

struct window {
    uint64_t start_unix_ns, duration_ns;
    uint64_t sequence; /* the order of writing, whatever the clock did */
    uint64_t bytes;    /* on the disk */
    uint32_t service;  /* string */
};

/* Zeroed when empty. */
struct windows {
    struct string_pool services;
    ARRAY(struct window) list;
};

struct window_path {
    char text[HISTORY_NAME_BYTES + 96];
};

/* Where this user's history is, unless the config says otherwise. */
int windows_default_directory(char path[PATH_MAX], struct error *error);

/* Adds the windows of one service, or of all for NULL, in no order. `bytes` stays 0 unless `sizes`.
 * Files of any other name are passed over. */
int windows_scan(struct windows *windows, const char *directory, const char *service, bool sizes,
                 struct error *error);
void windows_deinit(struct windows *windows);

/* By start, and then by sequence. */
void windows_sort_by_time(struct windows *windows);

/* Relative to the history's directory. */
struct window_path window_path(const struct windows *windows, const struct window *window);

static inline const char *window_service(const struct windows *windows, const struct window *window)
{
    return string_pool_text(&windows->services, window->service);
}

static inline uint64_t window_end_ns(const struct window *window)
{
    return window->start_unix_ns + window->duration_ns;
}
