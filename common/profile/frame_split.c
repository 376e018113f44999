#include "common/profile/frame_split.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

#define ROOT_OF_THREAD (UINT32_C(1) << 31) /* in a key, in place of a parent */

struct mover {
    struct profile *profile;
    const struct frame_split *split;
    bool *affected; /* by node: it or an ancestor has a frame that varies */
    ARRAY(uint32_t) path;
    struct map new_nodes, portions[STATE_COUNT], heap_sites;
    int failure;
};

static void mover_deinit(struct mover *mover)
{
    free(mover->affected);
    ARRAY_FREE(&mover->path);
    map_deinit(&mover->new_nodes);
    for (size_t i = 0; i < LENGTH(mover->portions); i++)
        map_deinit(&mover->portions[i]);
    map_deinit(&mover->heap_sites);
}

static int mover_index(struct mover *mover)
{
    const struct profile *profile = mover->profile;
    bool *affected = mover->affected = calloc(profile->nodes.count + 1, sizeof *affected);
    int result = affected ? 0 : -ENOMEM;
    for (uint32_t i = 0; i < profile->nodes.count && result == 0; i++) {
        const struct profile_node *node = &profile->nodes.items[i];
        affected[i] = mover->split->varies[node->frame] ||
                      (node->parent != PROFILE_NONE && affected[node->parent]);
    }
    for (uint32_t i = 0; i < profile->portions.count && result == 0; i++) {
        const struct profile_portion *row = &profile->portions.items[i];
        result = map_put(&mover->portions[row->state], map_key(row->node, row->labels), i);
    }
    for (uint32_t i = 0; i < profile->heap_sites.count && result == 0; i++)
        result = map_put(&mover->heap_sites, profile->heap_sites.items[i].node, i);
    return result;
}

static bool is_row(struct mover *mover, uint32_t row)
{
    if (row == MAP_ABSENT)
        mover->failure = -ENOMEM;
    return row != MAP_ABSENT;
}

static uint32_t node_at(struct mover *mover, uint32_t node, uint64_t time_ns)
{
    struct profile *profile = mover->profile;
    const struct frame_split *split = mover->split;
    uint32_t place = node;
    for (mover->path.count = 0; place != PROFILE_NONE && mover->affected[place];
         place = profile->nodes.items[place].parent)
        mover->failure = mover->failure ?: ARRAY_PUSH(&mover->path, place);
    while (mover->path.count && !mover->failure) {
        uint32_t index = mover->path.items[--mover->path.count];
        struct profile_node old = profile->nodes.items[index];
        uint32_t frame = split->varies[old.frame]
                             ? split->frame_at(split->context, old.frame, time_ns)
                             : old.frame;
        uint64_t key = map_key(place == PROFILE_NONE ? ROOT_OF_THREAD | old.thread : place, frame);
        if (frame == old.frame && place == old.parent)
            place = index;
        else if (is_row(mover, frame))
            place = MAP_ROW(&mover->new_nodes, key, &profile->nodes,
                            (struct profile_node){place, frame, old.thread});
        is_row(mover, place);
    }
    return mover->failure ? node : place;
}

static void move_amount(uint64_t *from, uint64_t *to, uint64_t amount)
{
    amount = MIN(amount, *from);
    *from -= amount;
    *to += amount;
}

static void move_portion(struct mover *mover, uint32_t node, struct profile_portion moved)
{
    struct profile *profile = mover->profile;
    struct map *index = &mover->portions[moved.state];
    uint32_t from = map_get(index, map_key(node, moved.labels));
    if (from == MAP_ABSENT || node == moved.node)
        return;
    uint32_t to = MAP_ROW(index, map_key(moved.node, moved.labels), &profile->portions,
                          (struct profile_portion){moved.node, moved.labels, moved.state});
    if (is_row(mover, to))
        move_amount(&profile->portions.items[from].time_ns, &profile->portions.items[to].time_ns,
                    moved.time_ns);
}

static void move_sample(struct mover *mover, struct profile_sample *sample)
{
    struct profile *profile = mover->profile;
    uint32_t node = sample->node;
    uint64_t weight_ns = profile_sample_weight(profile, sample);
    sample->node = node_at(mover, node, sample->time_ns);
    move_amount(&profile->nodes.items[node].self_ns, &profile->nodes.items[sample->node].self_ns,
                weight_ns);
    move_portion(mover, node,
                 (struct profile_portion){sample->node, sample->labels, STATE_RUNNING, weight_ns});
}

static void move_allocation(struct mover *mover, struct profile_allocation *allocation)
{
    struct profile *profile = mover->profile;
    uint32_t old_row = map_get(&mover->heap_sites, allocation->node);
    uint32_t node = allocation->node = node_at(mover, allocation->node, allocation->time_ns);
    if (old_row == MAP_ABSENT)
        return;
    uint32_t new_row =
        MAP_ROW(&mover->heap_sites, node, &profile->heap_sites, (struct profile_heap_site){node});
    if (!is_row(mover, new_row))
        return;
    struct profile_heap_site *from = &profile->heap_sites.items[old_row];
    struct profile_heap_site *to = &profile->heap_sites.items[new_row];
    uint64_t count = allocation->weight_bytes / MAX(allocation->size_bytes, 1);
    move_amount(&from->allocated_bytes, &to->allocated_bytes, allocation->weight_bytes);
    move_amount(&from->allocated_count, &to->allocated_count, count);
    if (allocation->freed_ns)
        return;
    move_amount(&from->live_bytes, &to->live_bytes, allocation->weight_bytes);
    move_amount(&from->live_count, &to->live_count, count);
}

int frame_split_apply(struct profile *profile, const struct frame_split *split)
{
    AUTO(mover_deinit) struct mover mover = {profile, split};
    int result = mover_index(&mover);
    if (result < 0)
        return result;
    ARRAY_EACH (sample, &profile->samples)
        move_sample(&mover, sample);
    ARRAY_EACH (wait, &profile->waits) {
        uint32_t node = wait->node;
        wait->node = node_at(&mover, node, wait->time_ns);
        move_portion(
            &mover, node,
            (struct profile_portion){wait->node, wait->labels, wait->state, wait->duration_ns});
    }
    ARRAY_EACH (marker, &profile->markers)
        marker->node = node_at(&mover, marker->node, marker->time_ns);
    ARRAY_EACH (allocation, &profile->allocations)
        move_allocation(&mover, allocation);
    return mover.failure;
}
