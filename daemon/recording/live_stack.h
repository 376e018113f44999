/* Walks a stack where it lies, in a process's memory. The caller sees to it that the thread does
 * not run meanwhile, or finds out afterwards. Collector thread only.
 *
 * Of a blocked thread, procfs gives only sp and pc. Where a frame needs the frame pointer before
 * another has restored it, that is worked out from the function's code. If the frame varies in
 * size, only a return address is accepted that calls this very function and unwinds to the root:
 * old frames lie about in a stack, and a looser search finds plausible, wrong ones. */
#pragma once

#include "common/symbols/frame_depth.h"
#include "daemon/recording/intake.h"
#include "daemon/recording/lost_link.h"

#define LIVE_KERNEL_FRAMES 64

/* Set `intake`, and zero the rest. */
struct live_walker {
    struct intake *intake;
    ARRAY(struct frame_depth) depths;
    struct map depth_index;
    struct lost_link_finder links;
    uint32_t kernel_frames[LIVE_KERNEL_FRAMES];
};

void live_walker_deinit(struct live_walker *walker);

/* Registers of which only these two are known. */
struct registers live_stack_registers(uint64_t sp, uint64_t pc);

/* Fills the intake's `stack`. The process's image is open; its mappings are read again if they seem
 * out of date. A cut of LOSS_ROWS_LATE is cured by asking again later. With `copy`, the stack is
 * read from that. */
void live_stack_walk_copy(struct live_walker *walker, struct process *process,
                          const struct registers *registers, const struct walk_memory *copy);

static inline void live_stack_walk(struct live_walker *walker, struct process *process,
                                   const struct registers *registers)
{
    live_stack_walk_copy(walker, process, registers, NULL);
}

/* After that, for a blocked thread. It takes CAP_SYS_ADMIN; without, no frames are added. */
void live_stack_add_kernel_frames(struct live_walker *walker, const struct process *process,
                                  pid_t tid);
