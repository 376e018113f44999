/* The sections [history] and [service NAME] of the config file. */
#pragma once

#include <limits.h>

#include "common/history/name.h"
#include "common/protocol/sampling.h"
#include "common/protocol/scope.h"
#include "daemon/service/config.h"

#define SETTINGS_DEFAULT_HZ 19

struct history_settings {
    const char *given_directory; /* lives as long as the config */
    char directory[PATH_MAX];
    uint64_t window_ns, max_age_ns, max_bytes;
};

/* Plain data, so it may be copied. */
struct service_plan {
    char name[HISTORY_NAME_BYTES];
    struct scope scope; /* for SCOPE_PROCESS, its name is the path of an executable */
    struct sampling sampling;
};

/* All that a keeper is to do. */
struct keeper_plan {
    struct history_settings history;
    ARRAY(struct service_plan) services;
};

extern const struct config_section history_section, service_section;

/* Release `plan->services` also after a failure. */
int settings_plan(const struct config *config, struct keeper_plan *plan, struct error *error);

/* The service for a unit that the config does not mention. Returns whether there can be one. */
bool settings_plan_unit(const char *unit, struct service_plan *plan);

/* "unit nginx", "executable /usr/bin/redis-server" */
struct error settings_describe(const struct service_plan *plan);

bool settings_are_equal(const struct service_plan *a, const struct service_plan *b);
