#include "common/profile/marker_totals.h"

#include <errno.h>

#include "common/base/cleanup.h"

static int compare_names(const void *left, const void *right)
{
    const struct marker_total *a = left, *b = right;
    return ORDER(b->total_ns, a->total_ns)
               ?: ORDER(b->count, a->count) ?: ORDER(a->longest->time_ns, b->longest->time_ns);
}

static int compare_backtraces(const void *left, const void *right)
{
    const struct marker_backtrace *a = left, *b = right;
    return ORDER(a->name, b->name) ?: ORDER(b->count, a->count) ?: ORDER(a->node, b->node);
}

static int compare_stalls(const void *left, const void *right)
{
    const struct profile_marker *a = left, *b = right;
    return ORDER(a->thread, b->thread)
               ?: ORDER(b->duration_ns, a->duration_ns) ?: ORDER(a->time_ns, b->time_ns);
}

static int compare_threads(const void *left, const void *right)
{
    const struct stall_total *a = left, *b = right;
    return ORDER(b->longest_ns, a->longest_ns) ?: ORDER(a->thread, b->thread);
}

/* `index` has a name's row under node 0, and its backtraces' under their nodes. */
static int add_marker(struct marker_totals *totals, struct map *index,
                      const struct profile_marker *marker, uint32_t node)
{
    uint32_t row =
        MAP_ROW(index, map_key(marker->name, 0), &totals->names, (struct marker_total){marker});
    if (row == MAP_ABSENT)
        return -ENOMEM;
    struct marker_total *total = &totals->names.items[row];
    total->count++;
    total->unfinished_count += marker->kind == MARKER_UNFINISHED;
    total->total_ns += marker->duration_ns;
    if ((ORDER(marker->duration_ns, total->longest->duration_ns)
             ?: ORDER(total->longest->time_ns, marker->time_ns)) > 0)
        total->longest = marker;
    if (!node)
        return 0;
    row = MAP_ROW(index, map_key(marker->name, node), &totals->backtraces,
                  (struct marker_backtrace){marker->name, node});
    if (row == MAP_ABSENT)
        return -ENOMEM;
    totals->backtraces.items[row].count++;
    return 0;
}

static int group_stalls(struct marker_totals *totals, const struct profile *profile)
{
    ARRAY_SORT(&totals->stalls, compare_stalls);
    const struct profile_marker *stalls = totals->stalls.items;
    size_t at = 0;
    for (uint32_t thread = 0; thread < profile->threads.count; thread++) {
        struct stall_total total = {thread, at};
        for (; at < totals->stalls.count && stalls[at].thread == thread; at++, total.count++)
            total.total_ns += stalls[at].duration_ns;
        total.longest_ns = total.count ? stalls[total.first].duration_ns : 0;
        if ((total.count || profile->threads.items[thread].heartbeat_count) &&
            ARRAY_PUSH(&totals->threads, total) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&totals->threads, compare_threads);
    return 0;
}

int marker_totals_init(struct marker_totals *totals, const struct call_tree *tree)
{
    *totals = (struct marker_totals){0};
    AUTO(map_deinit) struct map index = {0};
    ARRAY_EACH (marker, &tree->profile->markers) {
        int result = marker->kind == MARKER_STALL
                         ? ARRAY_PUSH(&totals->stalls, *marker)
                         : add_marker(totals, &index, marker, marker_stack(tree, marker));
        if (result < 0)
            return result;
    }
    ARRAY_SORT(&totals->backtraces, compare_backtraces);
    for (size_t i = totals->backtraces.count; i-- > 0;) {
        uint32_t row = map_get(&index, map_key(totals->backtraces.items[i].name, 0));
        totals->names.items[row].first_backtrace = i;
        totals->names.items[row].backtrace_count++;
    }
    ARRAY_SORT(&totals->names, compare_names);
    return group_stalls(totals, tree->profile);
}

void marker_totals_deinit(struct marker_totals *totals)
{
    ARRAY_FREE(&totals->names);
    ARRAY_FREE(&totals->backtraces);
    ARRAY_FREE(&totals->threads);
    ARRAY_FREE(&totals->stalls);
}
