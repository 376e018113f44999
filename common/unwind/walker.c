#include "common/unwind/walker.h"

#include "common/unwind/step.h"

enum {
    SCANNED_BYTES = 4096,
    STACK_AHEAD_BYTES = 768
};

static const struct walk_region *find_region(const struct walk *walk, uint64_t address)
{
    const struct walk_region *first = walk->regions;
    if (!walk->region_count)
        return NULL;
    for (size_t count = walk->region_count; count > 1; count -= count / 2)
        first += first[count / 2].start <= address ? count / 2 : 0;
    return address >= first->start && address < first->end ? first : NULL;
}

static bool is_cacheable(const struct walk *walk, uint64_t address)
{
    return walk->cache && !(address >> ROW_CACHE_ADDRESS_BITS);
}

/* A leaf can be at any instruction, so where its row holds for a whole block, that is cached. */
static bool find_row(const struct walk *walk, uint64_t address, bool is_leaf,
                     struct unwind_row *row)
{
    bool cached = is_cacheable(walk, address), covers = false;
    if (cached &&
        ((is_leaf && row_cache_get(walk->cache, walk->epoch, row_cache_block_key(address), row)) ||
         row_cache_get(walk->cache, walk->epoch, address, row)))
        return true;
    const struct walk_region *region = find_region(walk, address);
    if (!region)
        return false;
    /* Read once: the daemon may be changing the agent's regions. */
    const struct unwind_table *table = __atomic_load_n(&region->table, __ATOMIC_RELAXED);
    *row = table ? unwind_table_find_block(table, address - region->bias, ROW_CACHE_BLOCK_BYTES,
                                           &covers)
                 : (struct unwind_row){.kind = ROW_FRAME_POINTER};
    if (cached)
        row_cache_put(walk->cache, walk->epoch,
                      is_leaf && covers ? row_cache_block_key(address) : address, *row);
    return true;
}

/* Each frame's row would be a cache miss that waits for the one before. So every word that lies
 * where a return address could is taken for one, and all those misses overlap. */
static void prefetch_rows(const struct walk *walk)
{
    const struct walk_memory *memory = walk->memory;
    uint64_t at = walk->frame.sp | 8;
    __builtin_prefetch(row_cache_slot(walk->cache, row_cache_block_key(walk->frame.pc)));
    __builtin_prefetch(row_cache_slot(walk->cache, walk->frame.pc));
    if (at < memory->low || at >= memory->high || at % 8)
        return;
    uint64_t end = memory->high - at < SCANNED_BYTES ? memory->high - 7 : at + SCANNED_BYTES - 7;
    for (; at < end; at += 16)
        __builtin_prefetch(row_cache_slot(walk->cache, *(const uint64_t *)at - 1));
}

/* The usual frames, with nothing in the loop that the others need. Returns the new count. */
__attribute__((hot, noinline, flatten)) static size_t
run_cached(const struct walk *walk, struct walk_frame *at, size_t count)
{
    struct walk_memory memory = {walk->memory->low, walk->memory->high};
    struct walk_frame frame = *at;
    struct row_cache *cache = walk->cache;
    uint64_t *next = walk->addresses + count, *end = walk->addresses + walk->capacity;
    uint8_t epoch = walk->epoch;
    for (; next < end; next++) {
        uint64_t address = frame.pc - 1;
        struct unwind_row row;
        if (address >> ROW_CACHE_ADDRESS_BITS || !row_cache_get(cache, epoch, address, &row) ||
            row.kind == ROW_ROOT || !step_to_caller(&frame, row, &memory))
            break;
        *next = address;
        __builtin_prefetch((const void *)(frame.sp + STACK_AHEAD_BYTES));
    }
    *at = frame;
    return (size_t)(next - walk->addresses);
}

__attribute__((hot)) enum walk_end walk_run(struct walk *walk)
{
    struct walk_frame frame = walk->frame;
    size_t count = walk->count;
    enum walk_end end = WALK_FULL;

    if (walk->cache)
        prefetch_rows(walk);
    while (count < walk->capacity) {
        uint64_t address = walk_frame_address(&frame);
        struct unwind_row row;
        if (!find_row(walk, address, frame.interrupted, &row)) {
            end = step_is_past_root(&frame) ? WALK_ROOT : WALK_UNKNOWN_PC;
            break;
        }
        if (row.kind == ROW_COMPLEX) {
            end = WALK_COMPLEX;
            break;
        }
        /* A trampoline is returned to at its first byte: there is no call to move back into. */
        walk->addresses[count++] = row.kind == ROW_SIGNAL ? frame.pc : address;
        if (row.kind == ROW_ROOT || row.kind == ROW_NONE) {
            end = row.kind == ROW_ROOT ? WALK_ROOT : WALK_NO_ROW;
            break;
        }
        if (!step_to_caller(&frame, row, walk->memory)) {
            end = WALK_BAD_STACK;
            break;
        }
        if (walk->cache && !frame.interrupted)
            count = run_cached(walk, &frame, count);
    }
    walk->frame = frame;
    walk->count = count;
    return end;
}
