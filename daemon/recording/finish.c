#include "daemon/recording/finish.h"

#include <string.h>

/* Rows restore only the frame pointer. Before a complex rule, libunwind goes over this many of
 * the frames below it again, for the other registers that they saved. */
enum {
    REPLAY_FRAMES = 64
};

struct finisher {
    struct complex_stepper *stepper;
    struct address_space *space;
    struct walk walk;
    /* The last frame whose registers are all known, and its place in the stack. */
    struct registers registers;
    struct walk_frame anchor;
    size_t anchor_count;
};

static int step_with_libunwind(struct finisher *finisher, struct walk_frame *frame)
{
    const struct mapping *mapping = address_space_find(finisher->space, walk_frame_address(frame));
    struct registers registers = finisher->registers;
    walk_frame_store(frame, &registers);
    int result = mapping && mapping->has_elf
                     ? complex_step(finisher->stepper, mapping->image->module, mapping->bias,
                                    finisher->walk.memory, &registers, &frame->interrupted)
                     : -1;
    if (result <= 0)
        return result;
    finisher->registers = registers;
    *frame = walk_frame_from(&registers, frame->interrupted);
    return result;
}

static int step_complex(struct finisher *finisher)
{
    struct walk *walk = &finisher->walk, replay = *walk;
    replay.frame = finisher->anchor;
    for (replay.count = finisher->anchor_count; replay.count < walk->count;) {
        struct walk_frame frame = replay.frame;
        if (walk->count - replay.count <= REPLAY_FRAMES)
            step_with_libunwind(finisher, &frame);
        size_t before = replay.count;
        replay.capacity = before + 1;
        if (walk_run(&replay) != WALK_FULL)
            return -1; /* the target has changed the copy under us */
    }
    walk->addresses[walk->count++] = walk_frame_address(&walk->frame);
    uint64_t sp = walk->frame.sp;
    int result = step_with_libunwind(finisher, &walk->frame);
    finisher->anchor = walk->frame;
    finisher->anchor_count = walk->count;
    return result > 0 && walk->frame.sp == sp &&
                   walk_frame_address(&walk->frame) == walk->addresses[walk->count - 1]
               ? -1
               : result;
}

static enum loss cut_for(enum walk_end end, bool capped)
{
    switch (end) {
    case WALK_ROOT:
        return LOSS_NONE;
    case WALK_FULL:
        return LOSS_TOO_DEEP;
    case WALK_NO_ROW:
        return LOSS_NO_UNWIND_DATA;
    default:
        return capped ? LOSS_COPY_LIMIT : LOSS_BAD_STACK;
    }
}

static enum loss run(struct finisher *finisher, bool capped)
{
    struct walk *walk = &finisher->walk;
    struct address_space *space = finisher->space;
    for (int complex_steps = 0;;) {
        walk->regions = space->regions.items;
        walk->region_count = space->regions.count;
        enum walk_end end = walk_run(walk);
        if (end == WALK_COMPLEX) {
            int result = complex_steps++ < 4 * REPLAY_FRAMES ? step_complex(finisher) : -1;
            if (result > 0)
                continue;
            end = result == 0 ? WALK_ROOT : WALK_BAD_STACK;
        }
        if (end != WALK_UNKNOWN_PC)
            return cut_for(end, capped);
        uint64_t address = walk_frame_address(&walk->frame);
        struct mapping *mapping = address_space_find(space, address);
        if (mapping)
            address_space_use(space, mapping);
        if (mapping && address_space_update(space))
            continue;
        /* A return address that is in no code is junk, but a sample always keeps its leaf. */
        if (mapping || !walk->count)
            walk->addresses[walk->count++] = address;
        return mapping ? LOSS_ROWS_LATE : LOSS_UNKNOWN_CODE;
    }
}

/* makecontext and its kind start a stack with a return address that no call has left: the first
 * byte of a function, with nothing before it. */
static void recognize_planted_root(const struct address_space *space, struct stack *stack)
{
    if (stack->cut != LOSS_NO_UNWIND_DATA || stack->count < 2)
        return;
    uint64_t *last = &stack->addresses[stack->count - 1];
    const struct mapping *mapping = address_space_find(space, *last + 1);
    const struct unwind_table *table =
        mapping && mapping->has_elf ? module_rows(mapping->image->module) : NULL;
    if (table && unwind_table_find(table, *last + 1 - mapping->bias).kind != ROW_NONE) {
        ++*last;
        stack->cut = LOSS_NONE;
    }
}

static void go_on(struct complex_stepper *stepper, struct address_space *space,
                  struct walk_memory *memory, const struct registers *registers, bool capped,
                  struct walk_frame *frame, struct stack *stack)
{
    struct finisher finisher = {
        .stepper = stepper,
        .space = space,
        .walk = {.memory = memory,
                 .frame = *frame,
                 .addresses = stack->addresses,
                 .count = stack->count,
                 .capacity = STACK_MAX_FRAMES},
        .registers = *registers,
        .anchor = *frame,
        .anchor_count = stack->count,
    };
    stack->cut = run(&finisher, capped);
    stack->count = finisher.walk.count;
    *frame = finisher.walk.frame;
    recognize_planted_root(space, stack);
}

void finish_from(struct complex_stepper *stepper, struct address_space *space,
                 struct walk_memory *memory, const struct registers *registers,
                 struct walk_frame *frame, struct stack *stack)
{
    go_on(stepper, space, memory, registers, false, frame, stack);
}

static struct walk_memory window(uint64_t address, uint64_t bytes, const void *copy)
{
    return (struct walk_memory){address, address + bytes, (uintptr_t)copy - address};
}

static bool reach_other_stack(struct walk_memory *memory, uint64_t address)
{
    const struct raw_sample *sample = memory->context;
    const struct other_stack *other = &sample->other;
    const struct walk_memory windows[] = {
        window(sample->copy.address, sample->copy.bytes, sample->stack),
        window(other->address, other->bytes, (const char *)sample->stack + other->offset),
        window(other->goroutine + GOROUTINE_TOP_OFFSET, 8, &other->goroutine_top),
    };
    for (size_t i = 0; i < LENGTH(windows); i++)
        if (address >= windows[i].low && address < windows[i].high &&
            windows[i].high - address >= 8) {
            *memory = (struct walk_memory){windows[i].low, windows[i].high, windows[i].shift,
                                           reach_other_stack, sample};
            return true;
        }
    return false;
}

void finish_stack(struct complex_stepper *stepper, struct address_space *space,
                  const struct raw_sample *sample, struct stack *stack)
{
    stack->inner_frames = sample->inner_frames;
    stack->inner_count = sample->inner_count;
    stack->count = sample->address_count;
    if (stack->count)
        memcpy(stack->addresses, sample->addresses, stack->count * sizeof *stack->addresses);
    if (!sample->stack) {
        stack->cut = cut_for(sample->end, false);
        recognize_planted_root(space, stack);
        return;
    }
    const struct stack_copy *copy = &sample->copy;
    struct walk_memory memory = window(copy->address, copy->bytes, sample->stack);
    memory.reach = sample->other.bytes ? reach_other_stack : NULL;
    memory.context = sample;
    struct walk_frame frame = walk_frame_from(&copy->registers, copy->interrupted);
    go_on(stepper, space, &memory, &copy->registers, copy->capped, &frame, stack);
}
