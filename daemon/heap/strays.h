/* Looks for a stray: a pointer to free that the program saved where no survey changes it, as on its
 * heap. What is freed through one looks live. Once the hooks are in no new one can arise but as a
 * copy, so one pass over the memory settles it. Nothing is written. */
#pragma once

#include "daemon/heap/survey.h"

enum strays_verdict {
    STRAYS_UNKNOWN,
    STRAYS_NONE,
    STRAYS_FOUND,
};

struct strays_range {
    uint64_t start, next, end;
    bool is_stack;
    uint64_t frames; /* of a stack: what lies below is left over. 0 until that is needed */
};

/* Start it zeroed. */
struct strays {
    enum strays_verdict verdict;
    bool on_stack; /* weaker than a verdict: stacks are full of values that are no longer used */
    bool listed;
    ARRAY(struct strays_range) ranges; /* that are left */
};

/* Searches on until there is a verdict, or that much CPU time is spent. `replacements` lead toward
 * the hooks of the agent at `agent_base`. Returns whether the memory could be read. */
bool strays_search(struct strays *strays, struct process *process,
                   const struct replacements *replacements, uint64_t agent_base,
                   uint64_t budget_ns);
void strays_deinit(struct strays *strays);
