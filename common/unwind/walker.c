#include "common/unwind/walker.h"

#include "common/unwind/step.h"
#include "common/unwind/trail.h"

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
__attribute__((hot, noinline)) static bool find_row(const struct walk *walk, uint64_t address,
                                                    bool is_leaf, struct unwind_row *row)
{
    bool cached = is_cacheable(walk, address);
    for (int size = is_leaf ? ROW_CACHE_SIZES : 1; cached && size--;)
        if (row_cache_get(walk->cache, walk->epoch, row_cache_key(address, size), row))
            return true;
    const struct walk_region *region = find_region(walk, address);
    if (!region)
        return false;
    /* Read once: the daemon may be changing the agent's regions. */
    const struct unwind_table *table = __atomic_load_n(&region->table, __ATOMIC_RELAXED);
    if (!table) {
        *row = (struct unwind_row){.kind = ROW_FRAME_POINTER};
        return true;
    }
    /* A table mostly starts where its region does, so this need not wait for the table's header. */
    __builtin_prefetch(&table->index[(address - region->start) >> ROW_PAGE_BITS]);
    struct row_span span;
    *row = unwind_table_find_span(table, address - region->bias, &span);
    if (cached)
        row_cache_put(walk->cache, walk->epoch,
                      is_leaf ? row_cache_widest_key(address, span) : address, *row);
    return true;
}

/* Each frame's row would be a cache miss that waits for the one before. So every word from `at` to
 * `end` that lies where a return address could is taken for one, and all those misses overlap. */
static void prefetch_rows(const struct walk *walk, uint64_t at, uint64_t end)
{
    struct row_cache *cache = walk->cache;
    end = end < walk->memory->high ? end : walk->memory->high;
    for (at |= 8; at + 8 <= end; at += 16)
        __builtin_prefetch(row_cache_set(cache, *(const uint64_t *)at - 1));
}

/* Checks the trail, if there is one, and prefetches the rows of the frames that it may not have. */
static struct trail_cursor look_ahead(const struct walk *walk)
{
    uint64_t sp = walk->frame.sp, end = sp + SCANNED_BYTES;
    struct trail_cursor cursor = {0};
    if (!walk->cache || sp % 8 || sp < walk->memory->low || sp >= walk->memory->high)
        return cursor;
    if (walk->trail) {
        cursor = trail_check(walk->trail, walk->memory);
        if (cursor.ahead - cursor.root > 1 && cursor.ahead[-2].sp < end)
            end = cursor.ahead[-2].sp;
    }
    prefetch_rows(walk, sp, end);
    return cursor;
}

/* Records `walk->frame`, and replaces it with its caller. WALK_FULL if that went well. */
__attribute__((noinline)) static enum walk_end step_by_any_row(struct walk *walk,
                                                               struct unwind_row row)
{
    if (row.kind == ROW_COMPLEX)
        return WALK_COMPLEX;
    /* A trampoline is returned to at its first byte: there is no call to move back into. */
    walk->addresses[walk->count++] =
        row.kind == ROW_SIGNAL ? walk->frame.pc : walk_frame_address(&walk->frame);
    if (row.kind == ROW_ROOT || row.kind == ROW_NONE)
        return row.kind == ROW_ROOT ? WALK_ROOT : WALK_NO_ROW;
    return step_to_caller(&walk->frame, row, walk->memory) ? WALK_FULL : WALK_BAD_STACK;
}

/* Records the frames from the mark that was met to the root. */
static void take_from_trail(struct walk *walk, const struct trail_cursor *cursor)
{
    const struct trail_mark *root = cursor->root;
    uint64_t *next = walk->addresses + walk->count;
    for (const struct trail_mark *mark = cursor->ahead; mark > root;)
        *next++ = (--mark)->pc - 1;
    walk->count = (size_t)(next - walk->addresses);
    walk->frame = (struct walk_frame){root->pc, root->sp, root->fp};
}

/* The usual frames, from one with this row, and with nothing in the loop that the others need.
 * Returns whether the trail has the frame that it has stopped at. */
__attribute__((hot, noinline, flatten)) static bool
run_usual(struct walk *walk, struct unwind_row row, struct trail_cursor *cursor)
{
    struct walk_memory window = {walk->memory->low, walk->memory->high};
    struct walk_frame frame = walk->frame;
    size_t room = walk->capacity - walk->count,
           marks = cursor->root ? trail_make_room(cursor) : room;
    uint64_t *first = walk->addresses + walk->count, *next = first,
             *end = first + (marks < room ? marks : room);
    struct trail_mark *mark = cursor->next;
    bool met = false;
    *next = walk_frame_address(&frame);
    while (step_is_usual(row) && step_to_caller(&frame, row, &window)) {
        next++;
        if (mark) {
            *mark++ = (struct trail_mark){frame.pc, frame.fp, (uint16_t)-row.fp_offset, frame.sp};
            met = trail_meets(cursor, &frame);
        }
        uint64_t address = frame.pc - 1;
        if (met || next == end || address >> ROW_CACHE_ADDRESS_BITS ||
            !row_cache_get(walk->cache, walk->epoch, address, &row))
            break;
        *next = address;
        __builtin_prefetch((const void *)(frame.sp + STACK_AHEAD_BYTES));
    }
    if (next != first)
        walk->frame = (struct walk_frame){frame.pc, frame.sp, frame.fp};
    walk->count += (size_t)(next - first);
    cursor->next = frame.sp >> TRAIL_SP_BITS ? cursor->fresh : mark;
    return met;
}

__attribute__((hot)) enum walk_end walk_run(struct walk *walk)
{
    struct trail_cursor cursor = look_ahead(walk);
    size_t kept = 0;
    for (;;) {
        size_t count = walk->count;
        struct unwind_row row;
        if (count >= walk->capacity)
            return WALK_FULL;
        if (!find_row(walk, walk_frame_address(&walk->frame), walk->frame.interrupted, &row))
            return step_is_past_root(&walk->frame) ? WALK_ROOT : WALK_UNKNOWN_PC;
        if (walk->cache && run_usual(walk, row, &cursor) &&
            (size_t)(cursor.ahead - cursor.root) <= walk->capacity - walk->count) {
            kept =
                (size_t)(cursor.ahead - cursor.root) - 1; /* the mark that was met is noted anew */
            take_from_trail(walk, &cursor);
            break;
        }
        if (walk->count > count)
            continue;
        enum walk_end end = step_by_any_row(walk, row);
        if (end == WALK_ROOT)
            break;
        if (end != WALK_FULL)
            return end;
        trail_break(&cursor);
    }
    if (cursor.root)
        trail_renew(walk->trail, &cursor, kept);
    return WALK_ROOT;
}
