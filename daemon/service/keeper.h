/* The keeper: a thread that keeps the configured services attached, and closes their windows.
 * The functions here are thread-safe, and block as the profiler's do. */
#pragma once

#include "common/history/name.h"
#include "daemon/recording/profiler.h"

struct keeper;

struct service_status {
    char name[HISTORY_NAME_BYTES];
    uint32_t targets;                     /* being sampled now */
    uint64_t windows_saved, windows_lost; /* since the daemon began to keep it */
    struct error trouble;                 /* why nothing is sampled or saved; may be empty */
};

struct keeper_status {
    ARRAY(struct service_status) services; /* the caller frees it */
    uint64_t history_bytes;
};

/* 0 or -ENOMEM. */
int keeper_status(struct keeper *keeper, struct keeper_status *status);

/* What a service did between two times of the system's clock, from closed windows and the open
 * one. A `service` of NULL means all of them. -ENOENT for an unknown one, and -ENODATA if nothing
 * was recorded then. */
int keeper_read(struct keeper *keeper, const char *service, uint64_t since_unix_ns,
                uint64_t until_unix_ns, struct profile *profile, struct error *error);
