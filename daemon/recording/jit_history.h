/* The names that addresses in generated code have had, each from some time on: a runtime frees
 * code, and puts other code in its place. An address's first name also stands for all the time
 * before. Times are of CLOCK_MONOTONIC. A zeroed history is empty. Not thread-safe. */
#pragma once

#include "common/symbols/jit_label.h"

struct jit_tenure {
    uint64_t since_ns;
    uint32_t symbol;
};

typedef ARRAY(struct jit_tenure) jit_tenure_list; /* in order of time, and not empty */

struct jit_history {
    struct string_pool symbols;
    ARRAY(jit_tenure_list) addresses;
    struct map index;
    size_t tenure_count;
};

/* A name that is no later than the address's last one takes its place. 0 or -ENOMEM. */
int jit_history_add(struct jit_history *history, uint64_t address, const char *symbol,
                    uint64_t since_ns);

static inline bool jit_history_has(const struct jit_history *history, uint64_t address)
{
    return map_get(&history->index, address) != MAP_ABSENT;
}

/* Names the frames of `module` that it knows, in each stack by the time of that. 0 or -ENOMEM. */
int jit_history_apply(const struct jit_history *history, enum jit_runtime runtime,
                      struct profile *profile, uint32_t module);

void jit_history_deinit(struct jit_history *history);
