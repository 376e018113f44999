#include "common/symbols/span.h"

void span_add(span_list *spans, uint64_t start, uint64_t end, struct unwind_row row)
{
    if (start < end && spans->count < SPAN_LIMIT)
        (void)ARRAY_PUSH(spans, (struct span){start, end, row});
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return ORDER(a->start, b->start);
}

void span_sort(span_list *spans)
{
    ARRAY_SORT(spans, compare_spans);
}

const struct span *span_find(const span_list *spans, uint64_t address)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < spans->items[low - 1].end ? &spans->items[low - 1] : NULL;
}
