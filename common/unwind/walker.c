#include "common/unwind/walker.h"

#include "common/unwind/step_x86_64.h"

static const struct walk_region *find_region(const struct walk *walk, uint64_t address)
{
    const struct walk_region *first = walk->regions;
    if (!walk->region_count)
        return NULL;
    for (size_t count = walk->region_count; count > 1; count -= count / 2)
        first += first[count / 2].start <= address ? count / 2 : 0;
    return address >= first->start && address < first->end ? first : NULL;
}

enum walk_end walk_run(struct walk *walk)
{
    struct walk_region region = {0};
    struct walk_frame frame = walk->frame;
    size_t count = walk->count;
    enum walk_end end = WALK_FULL;

    while (count < walk->capacity) {
        uint64_t address = walk_frame_address(&frame);
        if (address - region.start >= region.end - region.start) {
            const struct walk_region *found = find_region(walk, address);
            if (!found) {
                end = WALK_UNKNOWN_PC;
                break;
            }
            region = *found;
        }
        struct unwind_row row = {.kind = ROW_FRAME_POINTER};
        if (region.table)
            row = unwind_table_find(region.table, address - region.bias);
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
