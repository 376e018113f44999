#include "common/profile/totals.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"

/* What the walk keeps for each row. */
struct tally {
    uint32_t open_calls; /* how often it is in the present stack */
    uint64_t heaviest;   /* the total of the node that gave `named_caller` */
};

struct links {
    uint32_t first_child, next_sibling; /* plus 1; 0 for none */
};

struct counter {
    struct totals *totals;
    uint32_t *frame_rows;
    struct tally *tallies;
    ARRAY(uint32_t) named; /* the named functions of the present stack, if any row is unnamed */
    bool has_unnamed;
};

static int assign_rows(struct counter *counter, enum totals_key key)
{
    const struct profile *profile = counter->totals->profile;
    AUTO_FREE uint32_t *groups = function_groups(profile, key == TOTALS_BY_NAME);
    AUTO(map_deinit) struct map places = {0};
    AUTO(map_deinit) struct map index = {0};
    if (!groups)
        return -ENOMEM;
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        const struct profile_frame *frame = &profile->frames.items[i];
        const struct profile_function *function = profile_frame_function(profile, i);
        struct total row = {groups[frame->function], .named_caller = PROFILE_NONE};
        uint32_t place = 0;
        if (key == TOTALS_BY_LINE && frame->line) {
            row.file = function->file;
            row.line = frame->line;
            place = map_get(&places, map_key(row.file, row.line));
            if (place == MAP_ABSENT && map_put(&places, map_key(row.file, row.line), place = i + 1))
                return -ENOMEM;
        }
        counter->frame_rows[i] =
            MAP_ROW(&index, map_key(row.function, place), &counter->totals->rows, row);
        if (counter->frame_rows[i] == MAP_ABSENT)
            return -ENOMEM;
        counter->has_unnamed |= function->kind == FUNCTION_UNNAMED;
    }
    return 0;
}

static int note_caller(struct counter *counter, const struct profile_node *node)
{
    const struct profile *profile = counter->totals->profile;
    uint32_t row = counter->frame_rows[node->frame];
    enum profile_function_kind kind = profile_frame_function(profile, node->frame)->kind;
    uint32_t named =
        counter->named.count ? counter->named.items[counter->named.count - 1] : PROFILE_NONE;
    if (kind == FUNCTION_UNNAMED && node->total_ns > counter->tallies[row].heaviest) {
        counter->tallies[row].heaviest = node->total_ns;
        counter->totals->rows.items[row].named_caller = named;
    }
    bool has_name = kind == FUNCTION_NAMED || kind == FUNCTION_KERNEL;
    return ARRAY_PUSH(&counter->named,
                      has_name ? counter->totals->rows.items[row].function : named);
}

static inline int enter(struct counter *counter, const struct profile_node *node)
{
    const struct profile_frame *frames = counter->totals->profile->frames.items;
    struct total *rows = counter->totals->rows.items;
    rows[counter->frame_rows[node->frame]].self += node->self_ns;
    counter->totals->whole += node->self_ns;
    for (uint32_t frame = node->frame; frame != PROFILE_NONE; frame = frames[frame].inlined_into) {
        uint32_t row = counter->frame_rows[frame];
        if (counter->tallies[row].open_calls++ == 0)
            rows[row].total += node->total_ns;
    }
    return counter->has_unnamed ? note_caller(counter, node) : 0;
}

static inline void leave(struct counter *counter, const struct profile_node *node)
{
    const struct profile_frame *frames = counter->totals->profile->frames.items;
    for (uint32_t frame = node->frame; frame != PROFILE_NONE; frame = frames[frame].inlined_into)
        counter->tallies[counter->frame_rows[frame]].open_calls--;
    counter->named.count -= counter->has_unnamed;
}

static int count_nodes(struct counter *counter)
{
    const struct profile *profile = counter->totals->profile;
    const struct profile_node *nodes = profile->nodes.items;
    AUTO_FREE struct links *links = calloc(profile->nodes.count + 1, sizeof *links);
    if (!links)
        return -ENOMEM;
    /* Numbered from 1, so that a parent of PROFILE_NONE becomes 0: the root. */
    for (uint32_t at = (uint32_t)profile->nodes.count; at > 0; at--) {
        struct links *parent = &links[(uint32_t)(nodes[at - 1].parent + 1)];
        links[at].next_sibling = parent->first_child;
        parent->first_child = at;
    }
    for (uint32_t at = links[0].first_child; at;) {
        if (enter(counter, &nodes[at - 1]) < 0)
            return -ENOMEM;
        uint32_t next = links[at].first_child;
        for (; !next && at; at = nodes[at - 1].parent + 1) {
            leave(counter, &nodes[at - 1]);
            next = links[at].next_sibling;
        }
        at = next;
    }
    return 0;
}

int totals_init(struct totals *totals, const struct profile *profile, enum totals_key key)
{
    *totals = (struct totals){profile};
    AUTO_FREE uint32_t *frame_rows = calloc(profile->frames.count + 1, sizeof *frame_rows);
    AUTO_FREE struct tally *tallies = calloc(profile->frames.count + 1, sizeof *tallies);
    struct counter counter = {totals, frame_rows, tallies};
    int result =
        !frame_rows || !tallies ? -ENOMEM : assign_rows(&counter, key) ?: count_nodes(&counter);
    ARRAY_FREE(&counter.named);
    if (result < 0) {
        totals_deinit(totals);
        return result;
    }
    ARRAY_KEEP(row, &totals->rows, row->total);
    totals_sort(totals, CALLS_BY_SELF);
    return 0;
}

void totals_deinit(struct totals *totals)
{
    ARRAY_FREE(&totals->rows);
}

struct sorting {
    const struct profile *profile;
    enum call_order order;
};

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct total *a = left, *b = right;
    const struct sorting *sorting = context;
    int self = ORDER(b->self, a->self), total = ORDER(b->total, a->total);
    int weights = sorting->order == CALLS_BY_SELF ? self ?: total : total ?: self;
    if (weights && sorting->order != CALLS_BY_NAME)
        return weights;
    return strcmp(profile_function_name(sorting->profile, a->function),
                  profile_function_name(sorting->profile, b->function))
               ?: ORDER(a->function, b->function) ?: ORDER(a->line, b->line);
}

void totals_sort(struct totals *totals, enum call_order order)
{
    if (totals->rows.count)
        qsort_r(totals->rows.items, totals->rows.count, sizeof *totals->rows.items, compare_rows,
                &(struct sorting){totals->profile, order});
}
