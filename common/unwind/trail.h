/* The frames that a thread had in its last walk, so that the next can stop where it meets them.
 *
 * A walk is a chain of loads that each wait for the one before. But under the same regions, where
 * it goes from a frame depends only on that frame's pc, sp and fp, and on the words that it reads.
 * The trail keeps those, so they can be compared all at once, and what is taken from it is exactly
 * what walking on would find. It only has frames between which step_is_usual holds.
 *
 * One walk at a time may use a trail. No content makes it read outside the walk's window. */
#pragma once

#include "common/unwind/step.h"

#define TRAIL_BYTES (126 << 10)
#define TRAIL_SP_BITS 48
#define TRAIL_AHEAD_MARKS 64L

struct trail_mark {
    uint64_t pc, fp;
    uint64_t fp_below : 64 - TRAIL_SP_BITS; /* how far below sp that was saved, or 0 */
    uint64_t sp : TRAIL_SP_BITS;
};

#define TRAIL_MARKS (TRAIL_BYTES / sizeof(struct trail_mark))

struct trail {
    struct trail_mark *marks; /* TRAIL_MARKS of them, from the root inwards */
    uint32_t count;           /* at most half of those */
    uint32_t sequence;        /* of the regions that it is about */
};

/* A walk's use of a trail. Its own frames follow the old marks, leaf first, until it ends. */
struct trail_cursor {
    struct trail_mark *root;  /* NULL without a trail */
    struct trail_mark *ahead; /* the walk may join any mark before this one */
    struct trail_mark *fresh, *next;
};

/* Returns `trail`, which may be NULL, fit for a walk through the regions with this number. */
static inline struct trail *trail_for(struct trail *trail, uint32_t sequence)
{
    if (trail && trail->sequence != sequence) {
        trail->count = 0;
        trail->sequence = sequence;
    }
    return trail;
}

/* Whether the step to this mark would still find the same. */
static inline bool trail_mark_holds(const struct trail_mark *mark, const struct walk_memory *memory)
{
    uint64_t sp = mark->sp, below = mark->fp_below, pc, fp;
    if (sp < memory->low + below + 8 || sp + 16 > memory->high)
        return false;
    __builtin_memcpy(&pc, (const void *)(sp + step_return_offset(-(int64_t)below)), sizeof pc);
    __builtin_memcpy(&fp, (const void *)(sp - below), sizeof fp);
    /* An fp that was not saved stays as it is. A branch for that could not be predicted. */
    return !((step_code_address(pc) ^ mark->pc) | ((fp ^ mark->fp) & -(uint64_t)(below != 0)));
}

/* Finds how much of the trail still leads to the root. */
static inline struct trail_cursor trail_check(const struct trail *trail,
                                              const struct walk_memory *memory)
{
    struct trail_mark *mark = trail->marks, *end = mark + trail->count;
    while (mark < end) {
        if (end - mark > 2 * TRAIL_AHEAD_MARKS) {
            __builtin_prefetch(mark + 2 * TRAIL_AHEAD_MARKS);
            __builtin_prefetch((const char *)(uintptr_t)mark[TRAIL_AHEAD_MARKS].sp - 8);
        }
        if (!trail_mark_holds(mark++, memory))
            break;
    }
    return (struct trail_cursor){trail->marks, mark, end, end};
}

/* The frames so far do not lead to the following ones by a usual step. */
static inline void trail_break(struct trail_cursor *cursor)
{
    cursor->next = cursor->fresh;
}

/* How many more frames may be noted: at least one. */
static inline size_t trail_make_room(struct trail_cursor *cursor)
{
    if (cursor->next == cursor->root + TRAIL_MARKS)
        trail_break(cursor);
    return (size_t)(cursor->root + TRAIL_MARKS - cursor->next);
}

/* Whether the trail has this frame. It is then the mark before `ahead`. */
static inline bool trail_meets(struct trail_cursor *cursor, const struct walk_frame *frame)
{
    for (; cursor->ahead > cursor->root && cursor->ahead[-1].sp <= frame->sp; cursor->ahead--) {
        const struct trail_mark *mark = cursor->ahead - 1;
        if (mark->sp == frame->sp && mark->pc == frame->pc && mark->fp == frame->fp)
            return true;
    }
    return false;
}

/* The walk has come to the root: its last `kept` frames were not noted, but are the trail's. */
static inline void trail_renew(struct trail *trail, const struct trail_cursor *cursor, size_t kept)
{
    size_t count = kept + (size_t)(cursor->next - cursor->fresh);
    struct trail_mark *to = trail->marks + kept, *from = cursor->next;
    for (; from > cursor->fresh && to < --from; to++) {
        struct trail_mark other = *to;
        *to = *from;
        *from = other;
    }
    trail->count = count < TRAIL_MARKS / 2 ? count : TRAIL_MARKS / 2;
}
