#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/profile/filter_steps.h"
#include "common/profile/metric.h"
#include "common/profile/pattern.h"
#include "common/profile/references.h"

#define EXCLUDED_BIT (UINT64_C(1) << FILTER_MAX_PATTERNS)

/* What a frame, with all that is inlined at it, means to the filter. */
struct frame_verdict {
    uint32_t focus;   /* a bit for each pattern that it matches */
    uint32_t remains; /* the part outside the outermost excluded function, or PROFILE_NONE */
    bool excluded;
    bool state; /* of a wait, which stays when the function that waits is excluded */
};

static int judge_frames(const struct filter *filter, const struct profile *profile,
                        struct frame_verdict *verdicts, struct error *error)
{
    AUTO_FREE uint64_t *marks = calloc(profile->functions.count + 1, sizeof *marks);
    int result = marks ? 0 : -ENOMEM;
    for (size_t i = 0; !result && i < filter->focus.count; i++)
        result = pattern_mark_functions(profile, filter->focus.items[i], marks, 1ULL << i, error);
    for (size_t i = 0; !result && i < filter->exclude.count; i++)
        result =
            pattern_mark_functions(profile, filter->exclude.items[i], marks, EXCLUDED_BIT, error);
    const struct profile_frame *frames = profile->frames.items;
    for (uint32_t i = 0; !result && i < profile->frames.count; i++) {
        struct frame_verdict verdict = {.remains = i,
                                        .state = metric_is_state(profile, frames[i].function)};
        for (uint32_t frame = i; frame != PROFILE_NONE; frame = frames[frame].inlined_into) {
            uint64_t mark = marks[frames[frame].function];
            verdict.focus |= (uint32_t)mark;
            verdict.excluded |= mark >= EXCLUDED_BIT;
            verdict.remains = mark >= EXCLUDED_BIT ? frames[frame].inlined_into : verdict.remains;
        }
        verdicts[i] = verdict;
    }
    return result;
}

/* `passed` gets the patterns that each node's stack has passed through. Markers stay. */
static void apply_focus(struct profile *profile, const struct frame_verdict *verdicts,
                        size_t pattern_count, uint32_t *passed)
{
    uint32_t all = (uint32_t)((UINT64_C(1) << pattern_count) - 1);
    for (size_t i = 0; i < profile->nodes.count; i++) {
        struct profile_node *node = &profile->nodes.items[i];
        passed[i] =
            verdicts[node->frame].focus | (node->parent == PROFILE_NONE ? 0 : passed[node->parent]);
        node->self_ns = passed[i] == all ? node->self_ns : 0;
    }
    ARRAY_KEEP(portion, &profile->portions, passed[portion->node] == all);
    ARRAY_KEEP(wait, &profile->waits, passed[wait->node] == all);
    ARRAY_KEEP(site, &profile->heap_sites, passed[site->node] == all);
    ARRAY_KEEP(allocation, &profile->allocations, passed[allocation->node] == all);
}

static void mark_needed(struct profile *profile, uint32_t *marks)
{
    const struct profile_node *nodes = profile->nodes.items;
    ARRAY_KEEP(sample, &profile->samples, nodes[sample->node].self_ns);
    memset(marks, 0, profile->nodes.count * sizeof *marks);
    references_mark(profile, TABLE_NODES, marks);
    for (size_t i = profile->nodes.count; i-- > 0;) {
        marks[i] |= nodes[i].self_ns > 0;
        if (marks[i] && nodes[i].parent != PROFILE_NONE)
            marks[nodes[i].parent] = 1;
    }
}

/* Interns the nodes that are still needed anew, over the old ones: none moves to a later place.
 * `places` gets the node that took each one's time. */
static int rebuild(struct profile *profile, const struct frame_verdict *verdicts, uint32_t *places)
{
    const uint32_t cut = PROFILE_MAX_ROWS; /* added to a place: the callees go there too */
    mark_needed(profile, places);
    size_t count = profile->nodes.count;
    profile->nodes.count = 0;
    map_deinit(&profile->node_index);
    for (size_t i = 0; i < count; i++) {
        struct profile_node old = profile->nodes.items[i];
        if (!places[i])
            continue;
        uint32_t place = old.parent == PROFILE_NONE ? PROFILE_NONE : places[old.parent];
        struct frame_verdict verdict = verdicts[old.frame];
        if (place != PROFILE_NONE && verdict.state)
            place %= cut;
        if (place == PROFILE_NONE || place < cut) {
            if (verdict.remains == PROFILE_NONE && place == PROFILE_NONE)
                verdict.remains =
                    profile_intern_label(profile, FILTER_EXCLUDED, FUNCTION_SYNTHETIC);
            if (verdict.remains != PROFILE_NONE)
                place = profile_intern_node(profile, old.thread, place, verdict.remains);
            if (place == PROFILE_NONE)
                return -ENOMEM;
            place += verdict.excluded ? cut : 0;
        }
        places[i] = place;
        profile->nodes.items[place % cut].self_ns += old.self_ns;
    }

    for (size_t i = 0; i < count; i++)
        places[i] %= cut;
    references_move(profile, TABLE_NODES, places);
    profile_drop_indexes(profile);
    profile_sum_totals(profile);
    return 0;
}

int filter_functions(const struct filter *filter, struct profile *profile, struct error *error)
{
    AUTO_FREE struct frame_verdict *verdicts = calloc(profile->frames.count + 1, sizeof *verdicts);
    AUTO_FREE uint32_t *by_node = calloc(profile->nodes.count + 1, sizeof *by_node);
    int result = verdicts && by_node ? judge_frames(filter, profile, verdicts, error) : -ENOMEM;
    if (result < 0)
        return result;
    if (filter->focus.count)
        apply_focus(profile, verdicts, filter->focus.count, by_node);
    return rebuild(profile, verdicts, by_node);
}
