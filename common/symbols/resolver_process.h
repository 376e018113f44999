/* Runs resolver jobs in a short-lived child process.
 *
 * Debug files are untrusted, and libdw and libiberty may crash, hang or take much memory on them.
 * The child contains that, gives all its memory back, and runs as the user whom the names are for,
 * so that it can read no file that this user could not. A job that ends the child is tried again
 * with less depth. */
#pragma once

#include "common/symbols/resolver.h"

/* Sets each job's `answers`, and lowers the `depth` of those that failed. */
void resolver_process_run(struct resolver_job *jobs, size_t count,
                          const struct naming_options *options);
