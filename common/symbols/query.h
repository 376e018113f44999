/* A batch of addresses to be named. Sources of names go through their own records once, and look
 * each one up in the batch, so that none needs an index. */
#pragma once

#include <stdint.h>

#include "common/base/array.h"

struct query {
    uint64_t address;
    uint64_t start; /* of the address's unwind entry, or 0 */
    char *symbol;   /* the answer, owned by the list; NULL if there is none */
};

typedef ARRAY(struct query) query_list;

/* Sorts by address, and drops repeats. Searches need that. */
void query_list_sort(query_list *queries);
void query_list_deinit(query_list *queries);

/* The index of the first query at or after `address`; the count if there is none. */
static inline size_t query_list_from(const query_list *queries, uint64_t address)
{
    size_t first = 0;
    for (size_t count = queries->count; count > 1; count -= count / 2)
        first += queries->items[first + count / 2].address < address ? count / 2 : 0;
    return first + (first < queries->count && queries->items[first].address < address);
}
