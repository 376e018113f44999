#include "daemon/heap/tally.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

enum {
    LEFT_BEHIND_ROWS = 16384
};

void tally_deinit(struct tally *tally)
{
    ARRAY_FREE(&tally->blocks);
    ARRAY_FREE(&tally->sites);
    map_deinit(&tally->block_index);
    map_deinit(&tally->site_index);
}

size_t tally_bytes(const struct tally *tally)
{
    return tally->blocks.capacity * sizeof *tally->blocks.items +
           tally->sites.capacity * sizeof *tally->sites.items +
           (tally->block_index.capacity + tally->site_index.capacity) * sizeof(struct map_slot);
}

static struct tally_block *find_block(const struct tally *tally, uint64_t key)
{
    uint32_t index = map_get(&tally->block_index, key);
    return index == MAP_ABSENT ? NULL : &tally->blocks.items[index];
}

static void remove_block(struct tally *tally, struct tally_block *block)
{
    struct tally_block *last = &tally->blocks.items[--tally->blocks.count];
    map_set(&tally->block_index, last->key, block - tally->blocks.items);
    map_remove(&tally->block_index, block->key);
    *block = *last;
}

/* NULL when memory is short. */
static struct tally_site *site_of(struct tally *tally, uint32_t node)
{
    uint32_t row = MAP_ROW(&tally->site_index, node, &tally->sites, (struct tally_site){node});
    return row == MAP_ABSENT ? NULL : &tally->sites.items[row];
}

bool tally_add(struct tally *tally, uint64_t key, uint32_t place, uint64_t time_ns,
               uint64_t size_bytes, uint64_t interval_bytes)
{
    if (find_block(tally, key) || ARRAY_RESERVE(&tally->blocks, tally->blocks.count + 1) < 0 ||
        map_put(&tally->block_index, key, tally->blocks.count) < 0)
        return false;
    /* One over its chance of being sampled, which makes every sum unbiased. */
    double count = -1 / expm1(-(double)size_bytes / (double)interval_bytes);
    struct tally_block *block = &tally->blocks.items[tally->blocks.count++];
    *block = (struct tally_block){
        key,
        {.time_ns = time_ns,
         .size_bytes = size_bytes,
         .weight_bytes = (uint64_t)(count * (double)size_bytes + 0.5),
         .node = PROFILE_NONE},
        count,
        .place = place,
    };
    block->variance = profile_allocation_variance(&block->row);
    return true;
}

static void retire(struct tally *tally, struct tally_block *block)
{
    if (block->freed_unseen)
        site_of(tally, block->row.node)->misses_frees = true;
    store_keep(tally->store, TIMED_ALLOCATION, &block->row);
    remove_block(tally, block);
}

void tally_place(struct tally *tally, uint64_t key, uint32_t node)
{
    struct tally_block *block = find_block(tally, key);
    struct tally_site *site = node == PROFILE_NONE ? NULL : site_of(tally, node);
    if (!site) {
        remove_block(tally, block);
        return;
    }
    site->allocated_bytes += block->row.weight_bytes;
    site->allocated_count += block->count;
    block->row.node = node;
    if (block->row.freed_ns)
        retire(tally, block);
}

bool tally_free(struct tally *tally, uint64_t key, uint64_t time_ns, bool unseen)
{
    struct tally_block *block = find_block(tally, key);
    if (!block || block->row.freed_ns)
        return block;
    block->row.freed_ns = MAX(MAX(time_ns, block->row.time_ns), 1);
    block->freed_unseen = unseen;
    if (block->row.node != PROFILE_NONE)
        retire(tally, block);
    return true;
}

void tally_free_all(struct tally *tally, uint32_t owner, uint64_t time_ns)
{
    for (size_t i = tally->blocks.count; i-- > 0;)
        if (tally_owner(&tally->blocks.items[i]) == owner)
            tally_free(tally, tally->blocks.items[i].key, time_ns, false);
}

void tally_doubt_all(struct tally *tally, uint32_t owner)
{
    ARRAY_EACH (block, &tally->blocks)
        block->doubtful |= tally_owner(block) == owner;
}

/* The size becomes that of one block with the variance of both, so that margins stay true. */
static void merge_blocks(struct tally_block *kept, const struct tally_block *other)
{
    struct profile_allocation *row = &kept->row;
    kept->variance += other->variance;
    kept->count += other->count;
    kept->doubtful |= other->doubtful;
    row->weight_bytes += other->row.weight_bytes;
    row->size_bytes =
        row->weight_bytes - (uint64_t)ceil(kept->variance / (double)row->weight_bytes);
}

void tally_leave_behind(struct tally *tally, uint32_t owner)
{
    size_t count = 0;
    ARRAY_EACH (block, &tally->blocks) {
        block->left_behind |= tally_owner(block) == owner;
        count += block->left_behind;
    }
    if (count <= LEFT_BEHIND_ROWS && tally->store->room == ROOM_PLENTY)
        return;
    AUTO(map_deinit) struct map first_of_node = {0};
    for (size_t i = 0; i < tally->blocks.count;) {
        struct tally_block *block = &tally->blocks.items[i];
        bool may_merge = block->left_behind && block->row.node != PROFILE_NONE;
        uint32_t first = may_merge ? map_get(&first_of_node, block->row.node) : MAP_ABSENT;
        if (first == MAP_ABSENT) {
            if (may_merge)
                map_put(&first_of_node, block->row.node, i);
            i++;
            continue;
        }
        merge_blocks(&tally->blocks.items[first], block);
        remove_block(tally, block);
    }
}

void tally_cut(struct tally *tally, struct cut *cut)
{
    AUTO(tally_deinit) struct tally old = {.sites = tally->sites, .site_index = tally->site_index};
    tally->sites = (typeof(tally->sites)){0};
    tally->site_index = (struct map){0};
    for (size_t i = tally->blocks.count; i-- > 0;) {
        struct tally_block *block = &tally->blocks.items[i];
        uint32_t node = block->left_behind ? PROFILE_NONE : cut_node(cut, block->row.node);
        struct tally_site *site = node == PROFILE_NONE ? NULL : site_of(tally, node);
        if (!site) {
            remove_block(tally, block);
            continue;
        }
        site->misses_frees |= site_of(&old, block->row.node)->misses_frees;
        block->row.node = node;
        block->row.age_ns += cut->elapsed_ns - MIN(cut->elapsed_ns, block->row.time_ns);
        block->row.time_ns = cut_time(cut, block->row.time_ns);
    }
}

int tally_copy(const struct tally *tally, bool rows, struct profile *copy)
{
    AUTO_FREE double *live_counts = calloc(tally->sites.count + 1, sizeof *live_counts);
    if (!live_counts || (rows && (ARRAY_RESERVE(&copy->heap_sites, tally->sites.count) < 0 ||
                                  ARRAY_RESERVE(&copy->allocations, copy->allocations.count +
                                                                        tally->blocks.count) < 0)))
        return -ENOMEM;
    for (size_t i = 0; rows && i < tally->sites.count; i++) {
        const struct tally_site *site = &tally->sites.items[i];
        copy->heap_sites.items[copy->heap_sites.count++] = (struct profile_heap_site){
            site->node, site->allocated_bytes, (uint64_t)(site->allocated_count + 0.5)};
    }
    ARRAY_EACH (block, &tally->blocks) {
        if (block->row.node == PROFILE_NONE)
            continue;
        uint32_t index = map_get(&tally->site_index, block->row.node);
        if (block->doubtful || tally->sites.items[index].misses_frees)
            copy->recording.heap_doubtful_bytes += block->row.weight_bytes;
        if (!rows)
            continue;
        copy->allocations.items[copy->allocations.count++] = block->row;
        copy->heap_sites.items[index].live_bytes += block->row.weight_bytes;
        live_counts[index] += block->count;
        copy->heap_sites.items[index].live_count = (uint64_t)(live_counts[index] + 0.5);
    }
    return 0;
}
