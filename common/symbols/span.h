/* Stretches of code, each with one unwind row. */
#pragma once

#include <stdbool.h>

#include "common/abi/rows.h"
#include "common/base/array.h"

#define SPAN_LIMIT (1 << 23)

struct span {
    uint64_t start, end;
    struct unwind_row row;
};

typedef ARRAY(struct span) span_list;

/* A span past the limit, or that finds no memory, is left out: stacks through it are cut. */
void span_add(span_list *spans, uint64_t start, uint64_t end, struct unwind_row row);
void span_sort(span_list *spans);

/* In a sorted list: the last span that starts at or before `address`, if it holds it; or NULL. */
const struct span *span_find(const span_list *spans, uint64_t address);

static inline bool row_equals(struct unwind_row a, struct unwind_row b)
{
    return a.kind == b.kind && a.fp_offset == b.fp_offset && a.cfa_offset == b.cfa_offset;
}
