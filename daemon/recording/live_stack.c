#include "daemon/recording/live_stack.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/abi/pages.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/unwind/step.h"

#define UNKNOWN_REGISTER 1 /* no frame lies there, and it is not the 0 that marks a new thread */
#define RECHECK_NS (10 * NS_PER_MS)
enum {
    SEARCH_BYTES = 128 << 10,
    SEARCH_TRIES = 16,
    DEPTHS_KEPT = 1 << 16
};

struct live_walk {
    struct walk_memory memory; /* a window of at most a page, so as to touch no other mapping */
    struct live_walker *walker;
    struct process *process;
    const struct registers *registers;
    struct stack *stack;
    bool lacks_bounds; /* the mappings on record are older than this stack */
    bool awaits_rows;
    char window[PAGE_MIN_BYTES + sizeof(uint64_t)];
};

static void forget_depths(struct live_walker *walker)
{
    ARRAY_FREE(&walker->depths);
    map_deinit(&walker->depth_index);
}

void live_walker_deinit(struct live_walker *walker)
{
    forget_depths(walker);
    lost_link_finder_deinit(&walker->links);
}

struct registers live_stack_registers(uint64_t sp, uint64_t pc)
{
    struct registers registers;
    for (size_t i = 0; i < LENGTH(registers.value); i++)
        registers.value[i] = UNKNOWN_REGISTER;
    registers.value[REGISTER_SP] = sp;
    registers.value[REGISTER_PC] = pc;
    return registers;
}

static bool move_window(struct walk_memory *memory, uint64_t address)
{
    /* The walker passes a copy, but that still leads to the window. */
    struct live_walk *walk =
        (void *)(memory->low + memory->shift - offsetof(struct live_walk, window));
    uint64_t low = address - address % PAGE_MIN_BYTES;
    size_t bytes = MAX((size_t)PAGE_MIN_BYTES, address - low + sizeof(uint64_t));
    bool read = process_peek(walk->process, low, walk->window, bytes);
    *memory = (struct walk_memory){low, read ? low + bytes : low, (uintptr_t)walk->window - low,
                                   move_window};
    return read;
}

static struct frame_depth find_depth(struct live_walker *walker, const struct mapping *mapping,
                                     uint64_t address)
{
    const struct image *image = mapping->image;
    uint64_t place[] = {image->identity.device, image->identity.inode, image->identity.modified_ns,
                        address - mapping->bias};
    uint64_t key = hash_bytes(place, sizeof place);
    uint32_t index = map_get(&walker->depth_index, key);
    if (index != MAP_ABSENT)
        return walker->depths.items[index];
    if (walker->depths.count == DEPTHS_KEPT)
        forget_depths(walker);
    struct frame_depth depth = frame_depth_at(image->module, address - mapping->bias);
    if (ARRAY_PUSH(&walker->depths, depth) == 0)
        map_put(&walker->depth_index, key, walker->depths.count - 1);
    return depth;
}

static bool is_settled(const struct stack *stack)
{
    return stack->cut == LOSS_NONE || stack->cut == LOSS_ROWS_LATE;
}

/* Walks on from the stack's frame number `count`, and leaves `frame` at the last one. Returns
 * whether that settles the matter. */
static bool walk_on(struct live_walk *walk, uint32_t count, struct walk_frame *frame)
{
    walk->stack->count = count;
    finish_from(walk->walker->intake->stepper, walk->process->space, &walk->memory, walk->registers,
                frame, walk->stack);
    return is_settled(walk->stack);
}

static bool resume(struct live_walk *walk, uint32_t count, struct walk_frame frame)
{
    return walk_on(walk, count, &frame);
}

static bool lacks_frame_pointer(const struct live_walk *walk, const struct walk_frame *last)
{
    return walk->stack->cut == LOSS_BAD_STACK && last->fp == UNKNOWN_REGISTER;
}

/* The frame that is so many steps up, or one with a pc of 0. */
static struct walk_frame step_up(struct live_walk *walk, struct walk_frame frame, size_t steps)
{
    uint64_t addresses[2];
    struct walk step = {.regions = walk->process->space->regions.items,
                        .region_count = walk->process->space->regions.count,
                        .memory = &walk->memory,
                        .frame = frame,
                        .addresses = addresses,
                        .capacity = steps};
    return walk_run(&step) == WALK_FULL ? step.frame : (struct walk_frame){0};
}

/* Whether the frame leads to a return address; with `direct`, to one after a call of its function.
 */
static bool leads_to_call(struct live_walk *walk, struct walk_frame frame, bool direct)
{
    const struct address_space *space = walk->process->space;
    uint64_t address = walk_frame_address(&frame), back = step_up(walk, frame, 1).pc;
    const struct mapping *caller = address_space_find(space, back);
    if (!caller || !caller->has_elf ||
        (direct && !mapping_same(caller, address_space_find(space, address))))
        return false;
    return frame_depth_follows_call(caller->image->module, back - caller->bias,
                                    direct ? address - caller->bias : 0);
}

/* The next mapping may be the stack of a thread that is in the same function. 0 if unknown. */
static uint64_t stack_top(const struct process *process, uint64_t sp)
{
    if (sp >= process->main_stack.low && sp < process->main_stack.high)
        return process->main_stack.high;
    ARRAY_EACH (range, &process->thread_stacks)
        if (sp >= range->low && sp < range->high)
            return range->high;
    return 0;
}

static bool search(struct live_walk *walk, uint32_t count, struct walk_frame frame)
{
    uint64_t top = MIN(stack_top(walk->process, frame.sp), frame.sp + SEARCH_BYTES);
    int tries = 0;
    walk->lacks_bounds = !top;
    for (frame.fp = frame.sp; frame.fp + 16 <= top && tries < SEARCH_TRIES; frame.fp += 8) {
        if (!leads_to_call(walk, frame, true))
            continue;
        if (resume(walk, count, frame))
            return true;
        tries++;
    }
    return false;
}

/* `frame` is the last of the stack, and needs the frame pointer. */
static void recover(struct live_walk *walk, struct walk_frame frame)
{
    uint32_t count = walk->stack->count - 1;
    uint64_t address = walk_frame_address(&frame);
    const struct mapping *mapping = address_space_find(walk->process->space, address);
    if (mapping && mapping->has_elf) {
        struct frame_depth depth = find_depth(walk->walker, mapping, address);
        frame.fp = frame.sp + depth.bytes;
        if (depth.certainty == DEPTH_CERTAIN) {
            resume(walk, count, frame);
            return;
        }
        if ((depth.certainty && leads_to_call(walk, frame, false) && resume(walk, count, frame)) ||
            search(walk, count, frame))
            return;
    }
    walk->stack->count = count + 1;
    walk->stack->cut = LOSS_BAD_STACK;
}

static bool needs_link(struct live_walk *walk, struct walk_frame leaf)
{
    leaf.has_link = true;
    return step_up(walk, leaf, 1).pc == UNKNOWN_REGISTER;
}

/* `leaf.fp` is a guess, and a wrong one if the caller keeps no record. So it is used only if the
 * caller's own frame needs it. */
static bool resume_by_link(struct live_walk *walk, struct walk_frame leaf)
{
    struct walk_frame frame = leaf;
    frame.fp = UNKNOWN_REGISTER;
    if (!step_up(walk, frame, 2).pc)
        return resume(walk, 0, leaf);
    if (!walk_on(walk, 0, &frame) && lacks_frame_pointer(walk, &frame))
        recover(walk, frame);
    return is_settled(walk->stack);
}

/* Whether the caller, if it is the one that `leaf` says, keeps its record where fp points, and
 * leads on to the root. */
static bool caller_fits(struct live_walk *walk, struct walk_frame leaf, uint64_t outer)
{
    struct mapping *mapping = address_space_find(walk->process->space, leaf.link);
    if (!mapping || !mapping->has_elf)
        return false;
    address_space_use(walk->process->space, mapping);
    address_space_update(walk->process->space);
    if (!module_rows(mapping->image->module)) {
        walk->awaits_rows = true;
        return false;
    }
    struct frame_depth depth = find_depth(walk->walker, mapping, leaf.link - 1);
    return (depth.certainty != DEPTH_CERTAIN ||
            leaf.fp == step_up(walk, leaf, 1).sp + depth.bytes) &&
           step_up(walk, leaf, 2).pc == outer && resume_by_link(walk, leaf);
}

/* Of calls from anywhere, those that fit must all be in one function. */
static bool try_links(struct live_walk *walk, struct walk_frame leaf, uint64_t outer)
{
    const struct lost_links *links =
        lost_link_find(&walk->walker->links, walk->process, leaf.pc, outer);
    uint64_t chosen = 0;
    for (uint32_t i = 0; links && i < links->count; i++) {
        leaf.link = links->addresses[i];
        if (!caller_fits(walk, leaf, outer))
            continue;
        if (!links->indirect)
            return true;
        if (chosen && !lost_link_same_function(walk->process, chosen, leaf.link))
            return false;
        chosen = chosen ?: leaf.link;
    }
    leaf.link = chosen;
    return chosen && !walk->awaits_rows && resume_by_link(walk, leaf);
}

/* The leaf has not saved its return address, but its caller has saved its own. That follows a call
 * of the caller, and in the caller's code is a call of the leaf. */
static void recover_link(struct live_walk *walk, struct walk_frame leaf)
{
    const struct address_space *space = walk->process->space;
    uint64_t word;
    leaf.has_link = true;
    for (uint64_t slot = leaf.sp, tries = 0;
         slot < leaf.sp + SEARCH_BYTES && tries < SEARCH_TRIES && !walk->awaits_rows &&
         step_read(&walk->memory, slot, &word);
         slot += 8) {
        if (!address_space_find(space, step_code_address(word)))
            continue;
        leaf.fp = slot - 8;
        if (try_links(walk, leaf, step_code_address(word)))
            return;
        tries++;
    }
    walk->stack->count = 1;
    walk->stack->cut = walk->awaits_rows ? LOSS_ROWS_LATE : LOSS_BAD_STACK;
}

static void walk_once(struct live_walk *walk)
{
    struct walk_frame frame = walk_frame_from(walk->registers, true);
    frame.has_link = frame.link != UNKNOWN_REGISTER;
    walk->stack->inner_count = 0;
    if (walk_on(walk, 0, &frame) || !lacks_frame_pointer(walk, &frame))
        return;
    if (frame.interrupted && !frame.has_link && needs_link(walk, frame))
        recover_link(walk, frame);
    else
        recover(walk, frame);
}

void live_stack_walk_copy(struct live_walker *walker, struct process *process,
                          const struct registers *registers, const struct walk_memory *copy)
{
    struct live_walk walk = {{.shift = (uintptr_t)walk.window, .reach = move_window},
                             walker,
                             process,
                             registers,
                             walker->intake->stack};
    if (copy)
        walk.memory = *copy;
    walk_once(&walk);
    uint64_t epoch = clock_now_ns() / RECHECK_NS;
    if (process->reread_ns == epoch ||
        !(walk.lacks_bounds || intake_looks_stale(walk.stack, walk.stack->count, process, epoch)))
        return;
    process->reread_ns = epoch;
    if (process_refresh(process))
        walk_once(&walk);
}

/* The file has lines of the form "[<0>] do_nanosleep+0x6e/0x160", leaf first. */
void live_stack_add_kernel_frames(struct live_walker *walker, const struct process *process,
                                  pid_t tid)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    char path[40];
    snprintf(path, sizeof path, "task/%d/stack", tid);
    if (procfs_read(process->dir, path, &text) < 0)
        return;
    uint32_t *end = walker->kernel_frames + LIVE_KERNEL_FRAMES, *first = end;
    char *rest = text.items;
    for (char *line; first > walker->kernel_frames && (line = strsep(&rest, "\n"));) {
        char *name = strchr(line, ' '), *offset = name ? strchr(name, '+') : NULL;
        if (!offset)
            continue;
        *offset = '\0';
        *--first = profile_intern_label(&walker->intake->store->profile, name + 1, FUNCTION_KERNEL);
    }
    walker->intake->stack->inner_frames = first;
    walker->intake->stack->inner_count = end - first;
}
