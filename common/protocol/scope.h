/* What a target is: a process, or a set of them that has no common ancestor. */
#pragma once

#include <stdbool.h>

#include "common/base/options.h"

#define SCOPE_MAX_NAME_BYTES 511
/* Such a set gets a number above this in place of a pid; no process can have one. */
#define SCOPE_FIRST_PID 5000000

enum scope_kind {
    SCOPE_PROCESS,
    SCOPE_CGROUP, /* with the cgroups below it */
    SCOPE_UNIT,   /* a systemd unit's cgroup */
    SCOPE_ALL,
};

/* Plain data, so it may be copied. */
struct scope {
    enum scope_kind kind;
    char name[SCOPE_MAX_NAME_BYTES + 1]; /* the path, the unit, or "the whole machine" */
};

/* What a user asked for. */
struct scope_choices {
    const char *cgroup, *unit;
    bool all;
};

extern const struct option_spec scope_options[];

/* Fails unless there is exactly one choice, counting `has_pid`. */
int scope_resolve(const struct scope_choices *choices, bool has_pid, struct scope *scope,
                  struct error *error);
