/* Finds the words that lead to the allocator, or to a hook.
 *
 * They are found by their value, in the data of the program and its libraries. That covers the
 * GOT however it was linked, and pointers in variables too. A slot that is not bound yet, and a
 * library that is loaded later, get their value from the allocator's symbols, which are patched
 * as well. Nothing is remembered, so a survey also finds what a killed profd has left. */
#pragma once

#include "daemon/heap/allocator.h"

/* A value that stands for a function, and what it is to become. */
struct replacement {
    uint64_t from, to;
    enum heap_function function;
};

struct replacements {
    ARRAY(struct replacement) list;
};

struct survey {
    struct heap_patch *items; /* the symbols come first */
    size_t count, capacity;
    bool has_frees; /* a library can release memory past the hooks */
};

/* Toward the hooks of the agent at `agent_base`, or with `restore` away from those of any. Returns
 * whether that agent's table could be read. */
bool replacements_read(struct replacements *replacements, struct process *process,
                       const struct allocator *allocator, uint64_t agent_base, bool restore);

/* NULL if the value stands for no function. */
const struct replacement *replacements_find(const struct replacements *replacements,
                                            uint64_t value);

static inline bool replacement_frees(const struct replacement *replacement)
{
    return replacement && heap_shape_of(replacement->function) >= SHAPE_REALLOC;
}

typedef void replacement_visitor(void *context, uint64_t address,
                                 const struct replacement *replacement);
/* Visits each word from `start` to `end` that holds one of the values. */
void replacements_scan(const struct replacements *replacements, const struct process *process,
                       uint64_t start, uint64_t end, replacement_visitor *visit, void *context);

/* Replaces the survey's contents, with at most HEAP_MAX_PATCHES. */
void survey_take(struct survey *survey, const struct process *process,
                 const struct libraries *libraries, const struct allocator *allocator,
                 const struct replacements *replacements);
