#include "common/unwind/walker.h"

#include ARCH_HEADER(common/unwind/step)

static const struct walk_region *find_region(const struct walk *walk, uint64_t address)
{
    const struct walk_region *first = walk->regions;
    if (!walk->region_count)
        return NULL;
    for (size_t count = walk->region_count; count > 1; count -= count / 2)
        first += first[count / 2].start <= address ? count / 2 : 0;
    return address >= first->start && address < first->end ? first : NULL;
}

static bool find_row(const struct walk *walk, uint64_t address, bool recurs, struct unwind_row *row)
{
    const struct walk_region *region = find_region(walk, address);
    if (!region)
        return false;
    /* Read once: the daemon may be changing the agent's regions. */
    const struct unwind_table *table = __atomic_load_n(&region->table, __ATOMIC_RELAXED);
    *row = table ? unwind_table_find(table, address - region->bias)
                 : (struct unwind_row){.kind = ROW_FRAME_POINTER};
    if (walk->cache && recurs)
        row_cache_put(walk->cache, walk->epoch, address, *row);
    return true;
}

__attribute__((hot)) enum walk_end walk_run(struct walk *walk)
{
    struct walk_frame frame = walk->frame;
    size_t count = walk->count;
    enum walk_end end = WALK_FULL;

    while (count < walk->capacity) {
        uint64_t address = walk_frame_address(&frame);
        struct unwind_row row;
        /* A leaf can be at any instruction, and would only push return addresses out of the cache.
         */
        if (!(walk->cache && !frame.interrupted &&
              row_cache_get(walk->cache, walk->epoch, address, &row)) &&
            !find_row(walk, address, !frame.interrupted, &row)) {
            end = WALK_UNKNOWN_PC;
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
    }
    walk->frame = frame;
    walk->count = count;
    return end;
}
