/* The stack walker, compiled into both the agent and the daemon.
 *
 * Async-signal-safe: it allocates nothing, calls no library, and reads the stack only through
 * `struct walk_memory`. Stack contents and rules are untrusted; a table's index is trusted. */
#pragma once

#include <stdbool.h>

#include "common/abi/registers.h"
#include "common/unwind/row_cache.h"

/* The readable part of a stack: the word at address A, low <= A <= high - 8, is at A + shift. */
struct walk_memory {
    uint64_t low, high, shift;
    /* Optional. Moves the window over the word at `address`, if that can be read. */
    bool (*reach)(struct walk_memory *memory, uint64_t address);
    const void *context; /* for `reach` */
};

struct walk_frame {
    uint64_t pc, sp, fp;
    bool interrupted; /* pc is the next instruction to run, and not a return address */
    /* Where the architecture has a link register. */
    bool has_link; /* its value is known, as it is only in an interrupted frame */
    bool loose_sp; /* sp may be higher: the frame was reached through a frame pointer */
    uint64_t link;
};

struct trail;

struct walk {
    const struct walk_region *regions;
    size_t region_count;
    struct walk_memory *memory;
    struct walk_frame frame; /* the next frame to record */
    uint64_t *addresses;     /* leaf first; return addresses are moved back into their call */
    size_t count, capacity;
    struct row_cache *cache; /* optional, and only for a stack that is in place: `shift` is 0 */
    uint8_t epoch;
    struct trail *trail; /* optional, with a cache */
};

enum walk_end {
    WALK_ROOT,
    WALK_FULL,
    WALK_NO_ROW,     /* the last address has no unwind data */
    WALK_BAD_STACK,  /* the last address's rule leads outside the stack, or not up it */
    WALK_UNKNOWN_PC, /* `frame` is in no region, and is not recorded */
    WALK_COMPLEX,    /* `frame` has a ROW_COMPLEX, and is not recorded */
};

static inline uint64_t walk_frame_address(const struct walk_frame *frame)
{
    return frame->pc - !frame->interrupted;
}

static inline struct walk_frame walk_frame_from(const struct registers *registers, bool interrupted)
{
    const uint64_t *value = registers->value;
    return (struct walk_frame){.pc = value[REGISTER_PC],
                               .sp = value[REGISTER_SP],
                               .fp = value[REGISTER_FP],
                               .interrupted = interrupted,
                               .has_link = interrupted,
                               .link = value[REGISTER_RETURN]};
}

/* Sets those of the registers that the frame has. */
static inline void walk_frame_store(const struct walk_frame *frame, struct registers *registers)
{
    registers->value[REGISTER_RETURN] = frame->link; /* before pc, which may be the same one */
    registers->value[REGISTER_PC] = frame->pc;
    registers->value[REGISTER_SP] = frame->sp;
    registers->value[REGISTER_FP] = frame->fp;
}

/* Appends addresses from `walk->frame` outwards. May be called again, to go on. */
enum walk_end walk_run(struct walk *walk);
