/* The keeper: a thread that keeps the configured services attached, and closes their windows.
 * The functions here are thread-safe. Those that give a profile block as the profiler's do. */
#pragma once

#include "common/history/range.h"
#include "daemon/profiler/profiler.h"

struct keeper;
struct keeper_plan;

struct service_status {
    char name[HISTORY_NAME_BYTES];
    uint32_t targets;                     /* being sampled now */
    uint64_t windows_saved, windows_lost; /* since the daemon began to keep it */
    struct error subject;                 /* what it is, as "unit nginx" */
    struct error trouble;                 /* why something is not sampled or saved; may be empty */
};

struct keeper_status {
    ARRAY(struct service_status) services;
    uint64_t history_bytes;
    char directory[PATH_MAX];
    struct error refusal; /* of the last reload; may be empty */
};

struct keeper_options {
    struct profiler *profiler;
    const char *unit_directory; /* each name in it is a unit to keep as well; may be NULL */
    /* Called on the keeper's thread for each window that closes. */
    void (*closed)(void *context, const char *service, const struct profile *profile);
    void *context;
};

/* It does nothing until it has a plan. */
int keeper_create(const struct keeper_options *options, struct keeper **keeper,
                  struct error *error);
/* Closes the last windows. No other call may be in progress. */
void keeper_destroy(struct keeper *keeper);

/* Opens the plan's history, and takes its services. Those that are as before go on undisturbed, and
 * the others' windows are closed first. A failure changes nothing. One thread at a time. */
int keeper_follow(struct keeper *keeper, struct keeper_plan *plan, struct error *error);
/* Shows in the status until the next plan is followed. */
void keeper_note_refusal(struct keeper *keeper, const struct error *refusal);
/* Some recording has ended. */
void keeper_notice_exits(struct keeper *keeper);

/* 0 or -ENOMEM. Deinitialize it in either case. */
int keeper_status(struct keeper *keeper, struct keeper_status *status);
void keeper_status_deinit(struct keeper_status *status);

/* Adds the open window of a service, or those of all for NULL. A service may have none. */
int keeper_open_windows(struct keeper *keeper, const char *service, open_windows *open,
                        struct error *error);

/* What a service did between two times of the system's clock, from closed windows and the open
 * one. A `service` of NULL means all of them. -ENOENT for an unknown one, and -ENODATA if nothing
 * was recorded then. */
int keeper_read(struct keeper *keeper, const char *service, uint64_t since_unix_ns,
                uint64_t until_unix_ns, struct profile *profile, struct error *error);
