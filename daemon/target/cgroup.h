/* Finds cgroups of the unified (version 2) hierarchy, and their processes. Thread-safe. */
#pragma once

#include <limits.h>

#include "common/base/error.h"
#include "daemon/target/procfs.h"

struct cgroup_place {
    char path[PATH_MAX]; /* of its directory */
};

/* Each finds a directory below the hierarchy's mount point; no name leads out of that.
 * `path` is as in /proc/PID/cgroup, or begins with the mount point. */
int cgroup_find(const char *path, struct cgroup_place *place, struct error *error);
/* A name without a type is that of a service. One of the system comes before one of a user. */
int cgroup_find_unit(const char *unit, struct cgroup_place *place, struct error *error);

/* The kernel's id of the cgroup that is there now, or 0. */
uint64_t cgroup_id(const struct cgroup_place *place);

/* Replaces the list's contents with its processes and those of the cgroups below it. */
int cgroup_processes(const struct cgroup_place *place, pid_list *pids);
