/* What a profile from outside may hold. Within these, every view takes linear time and no sum of
 * weights overflows. */
#pragma once

#include "common/base/error.h"
#include "common/profile/profile.h"

#define LIMIT_FILE_BYTES ((size_t)2 << 30) /* also after decompression */
#define LIMIT_ROWS (UINT32_C(1) << 26)     /* in a table; for nodes, with inlined frames counted */
#define LIMIT_LABELS 32                    /* in one set */
#define LIMIT_INLINE_DEPTH 512
#define LIMIT_WEIGHT (UINT64_C(1) << 61) /* the sum of a column: 73 years of CPU time */

/* Checks the depth of inlining, which rules out a cycle, and the number of nodes that it makes.
 * Indexes must be in range. */
int limits_check_frames(const struct profile *profile, struct error *error);

/* Each writes its message and returns -EFBIG. */
int limits_refuse_rows(const char *what, struct error *error);
int limits_refuse_weight(struct error *error);
