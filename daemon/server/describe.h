/* Targets and recordings as replies show them. New references, or NULL when memory is short. */
#pragma once

#include "daemon/server/catalog.h"

json_t *describe_recording(const struct target_info *target,
                           const struct recording_info *recording);

/* With its newest recording. */
json_t *describe_target(const struct catalog *catalog, const struct target_info *target);

/* This process, and what it has cost so far. */
json_t *describe_daemon(const char *socket_path);
