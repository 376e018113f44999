/* Adds profiles from several runs or hosts. */
#pragma once

#include "common/base/error.h"
#include "common/profile/profile.h"

/* -EINVAL unless the two measure the same thing in the same unit. */
int merge_check(const struct profile *a, const struct profile *b, struct error *error);

/* Appends the processes, threads and nodes of `from`, so that each thread keeps its ledger. Windows
 * add up, and timestamps are dropped. After a failure `into` is only to be freed. */
int merge_add(struct profile *into, const struct profile *from, struct error *error);
