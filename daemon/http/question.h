/* What a request asks for, and whether it may. Its text is untrusted. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/history/name.h"

#define QUESTION_MAX_SECONDS 3600

enum question_subject {
    ASK_INDEX,
    ASK_METRICS,
    ASK_PROFILE,
    ASK_HEAP,
};

struct question {
    enum question_subject subject;
    const char *metric;               /* as metric_choose takes it */
    uint64_t duration_ns;             /* 0 for the heap as it is now */
    char service[HISTORY_NAME_BYTES]; /* or "" */
    pid_t pid;                        /* or 0 */
};

/* Whether an Authorization header, or NULL, has the token: as a bearer token, or as the password of
 * any user. The time taken does not tell how much of it was right. */
bool question_is_authorized(const char *header, const char *token);

/* -ENOENT for an unknown path, -EINVAL for a bad query. `query` may be NULL. */
int question_parse(struct question *question, const char *path, const char *query,
                   struct error *error);
