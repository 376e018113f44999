#include "common/symbols/query.h"

static int compare_queries(const void *left, const void *right)
{
    const struct query *a = left, *b = right;
    return ORDER(a->address, b->address);
}

void query_list_sort(query_list *queries)
{
    if (!queries->count)
        return;
    ARRAY_SORT(queries, compare_queries);
    struct query *last = queries->items;
    ARRAY_EACH (query, queries)
        if (query->address != last->address)
            *++last = *query;
    queries->count = last - queries->items + 1;
}

void query_list_deinit(query_list *queries)
{
    ARRAY_EACH (query, queries)
        free(query->symbol);
    ARRAY_FREE(queries);
}
