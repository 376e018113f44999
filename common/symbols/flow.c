#include "common/symbols/flow.h"

#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/symbols/frame_shape.h"

#define MAX_DEPTH 100
#define DATA_STRIDE_BYTES 4096 /* assembly may have tables among its code, which are leapt over */
#define MAX_STEPS 4000000      /* some thirty times what all of musl takes */

enum outcome {
    DECLARED,
    RETURNS, /* or may: also while it is being traced */
    UNTRACEABLE,
    NEVER_RETURNS,
};

struct node {
    uint64_t address;
    struct frame_shape shape;
    uint8_t bytes;
    uint64_t origin; /* where the last call on the way here returned to, if sp was aligned */
};

/* One function, being traced. */
struct trace {
    struct flow *flow;
    uint64_t entry;
    bool certain; /* that a function starts there */
    bool wary;    /* a path ends where it changes stacks, or calls code that does (longjmp) */
    ARRAY(struct node) nodes;
    struct map node_index;
    ARRAY(uint32_t) pending;
    bool returns;
    bool proven; /* a return, or a join with earlier code, has confirmed the shape */
    size_t earlier_nodes;
    uint64_t origin; /* of the node that is being followed */
    bool has_switch;
    struct frame_shape switch_shape;
};

static enum outcome outcome_of(struct flow *flow, uint64_t address);

static bool is_traceable(const struct flow *flow, uint64_t address)
{
    const struct elf_file *file = flow->code.file;
    return address - file->code_start < cfi_code_bytes(file) && !cfi_find(flow->cfi, address);
}

static bool is_function(const struct flow *flow, uint64_t address)
{
    return map_get(&flow->outcomes, address) != MAP_ABSENT;
}

static bool is_traced(const struct flow *flow, uint64_t address)
{
    uint64_t offset = address - flow->code.file->code_start;
    return flow->traced && flow->traced[offset / 8] >> offset % 8 & 1;
}

/* A call is traced before the code after it, to learn whether it returns; MAX_DEPTH bounds that. */
// NOLINTBEGIN(misc-no-recursion)

/* Follows an edge. False at a contradiction. */
static bool reach(struct trace *trace, uint64_t address, struct frame_shape shape)
{
    struct flow *flow = trace->flow;
    if (address != trace->entry && (is_function(flow, address) || !is_traceable(flow, address))) {
        /* A tail call; or, with a frame still up, the end of a call that does not return. */
        if (frame_shape_is_entry(shape))
            trace->returns |= outcome_of(flow, address) != NEVER_RETURNS;
        return true;
    }
    uint32_t index = map_get(&trace->node_index, address);
    if (index < trace->nodes.count && trace->nodes.items[index].address == address) {
        struct frame_shape *known = &trace->nodes.items[index].shape, before = *known;
        if (!frame_shape_merge(known, shape))
            return false;
        if (frame_shape_equals(before, *known)) {
            trace->proven |= index < trace->earlier_nodes;
            return true;
        }
    } else {
        index = trace->nodes.count;
        if (ARRAY_PUSH(&trace->nodes, (struct node){address, shape, .origin = trace->origin}) < 0 ||
            map_put(&trace->node_index, address, index) < 0)
            return false;
    }
    return ARRAY_PUSH(&trace->pending, index) == 0;
}

static void note_computed_jump(struct trace *trace, struct frame_shape shape, bool after_addition)
{
    trace->returns = true;
    if (frame_shape_is_entry(shape) && !after_addition) {
        trace->proven = true; /* a tail call */
    } else if (!trace->has_switch || frame_shape_is_entry(trace->switch_shape)) {
        trace->has_switch = true;
        trace->switch_shape = shape;
    }
}

/* After a call that never returns comes the next function. Entered with that call's frame, it gives
 * itself away: it calls with sp misaligned, pushes a second frame record, or leaves with a frame
 * still up. Returns false. */
static bool blame_origin(struct trace *trace)
{
    if (trace->origin && trace->certain && !trace->earlier_nodes)
        map_put(&trace->flow->dead_ends, trace->origin, 0);
    return false;
}

static bool follow_call(struct trace *trace, const struct instruction *call, uint64_t next,
                        struct frame_shape shape)
{
    struct flow *flow = trace->flow;
    /* Compilers skip the alignment only for a whole function, whose callees they know. */
    bool aligned = frame_shape_is_aligned(shape);
    if (!aligned && !flow->handwritten && (trace->origin || !trace->certain))
        return blame_origin(trace);
    if (call->target == next)
        return false; /* it only pushes its own address */
    bool was_saved = flow->fp_is_saved;
    flow->fp_is_saved |= flow->handwritten && shape.saved_fp;
    enum outcome callee = call->target ? outcome_of(flow, call->target) : RETURNS;
    flow->fp_is_saved = was_saved;
    if (callee == NEVER_RETURNS || (callee == UNTRACEABLE && trace->wary) ||
        map_get(&flow->dead_ends, next) != MAP_ABSENT)
        return true;
    trace->origin = aligned ? next : 0;
    return reach(trace, next, shape);
}

static bool follow(struct trace *trace, const struct instruction *step, uint64_t next,
                   struct frame_shape shape, bool after_addition)
{
    bool leaves = step->control == CONTROL_RETURN ||
                  (step->control == CONTROL_JUMP && step->target != trace->entry &&
                   is_function(trace->flow, step->target));
    if (leaves && !frame_shape_is_entry(shape))
        return blame_origin(trace);
    trace->proven |= leaves;
    switch (step->control) {
    case CONTROL_NEXT:
        return reach(trace, next, shape);
    case CONTROL_BRANCH:
        return reach(trace, step->target, shape) && reach(trace, next, shape);
    case CONTROL_JUMP:
        if (step->target)
            return reach(trace, step->target, shape);
        note_computed_jump(trace, shape, after_addition);
        return true;
    case CONTROL_CALL:
        return follow_call(trace, step, next, shape);
    default:
        trace->returns |= leaves;
        return true;
    }
}

/* Runs the pending instructions, and all that follow from them. False at a contradiction. */
static bool propagate(struct trace *trace)
{
    struct flow *flow = trace->flow;
    struct instruction step = {0};
    while (trace->pending.count) {
        struct node *node = &trace->nodes.items[trace->pending.items[--trace->pending.count]];
        struct frame_shape shape = node->shape;
        bool after_addition = step.adds_registers;
        trace->origin = node->origin;
        if (++flow->steps > MAX_STEPS || !instruction_decode(&flow->code, node->address, &step))
            return false;
        node->bytes = step.bytes;
        if (trace->origin && frame_shape_is_left_behind(shape, &step))
            return blame_origin(trace);
        if (flow->fp_is_saved && !shape.saved_fp && (step.fp == FP_LOST || step.fp == FP_ZEROED))
            step.fp = FP_KEPT;
        if (!frame_shape_apply(&shape, &step)) {
            if (!trace->wary)
                return false;
            continue;
        }
        uint64_t next = node->address + step.bytes;
        if (step.reference && is_traceable(flow, step.reference))
            map_put(&flow->references, step.reference, 0);
        if (!follow(trace, &step, next, shape, after_addition))
            return false;
    }
    return true;
}

/* Goes on from `address` with the shape at the switch, and takes that back unless it is proven. */
static bool try_case(struct trace *trace, uint64_t address)
{
    size_t count = trace->nodes.count;
    AUTO_FREE struct node *before = malloc(count * sizeof *before);
    if (!before)
        return false;
    memcpy(before, trace->nodes.items, count * sizeof *before);
    trace->flow->steps += count / 64;
    bool was_proven = trace->proven;
    trace->proven = false;
    trace->earlier_nodes = count;
    trace->origin = 0;
    if (reach(trace, address, trace->switch_shape) && propagate(trace) && trace->proven)
        return true;
    memcpy(trace->nodes.items, before, count * sizeof *before);
    trace->nodes.count = count;
    trace->pending.count = 0;
    trace->proven = was_proven;
    return false;
}

/* A switch's cases lie between the function's other code, and after it. */
static void trace_cases(struct trace *trace)
{
    struct flow *flow = trace->flow;
    uint64_t address = trace->entry;
    do {
        uint32_t index = map_get(&trace->node_index, address);
        struct instruction step;
        if (index < trace->nodes.count && trace->nodes.items[index].address == address)
            address += trace->nodes.items[index].bytes;
        else if (instruction_decode(&flow->code, address, &step) && step.padding)
            address += step.bytes;
        else if (!try_case(trace, address))
            return;
    } while (++flow->steps <= MAX_STEPS && is_traceable(flow, address) &&
             !is_function(flow, address));
}

static int compare_nodes(const void *left, const void *right)
{
    const struct node *a = left, *b = right;
    return ORDER(a->address, b->address);
}

static void commit(struct trace *trace)
{
    struct flow *flow = trace->flow;
    const struct elf_file *file = flow->code.file;
    uint64_t code_bytes = cfi_code_bytes(file);
    if (!flow->traced && !(flow->traced = calloc(code_bytes / 8 + 4, 1)))
        return;
    ARRAY_SORT(&trace->nodes, compare_nodes);
    struct span run = {0};
    uint64_t own_end = trace->entry;
    ARRAY_EACH (node, &trace->nodes) {
        uint64_t end = node->address + node->bytes;
        if (node->address >= trace->entry && node->address - own_end < 64)
            own_end = end; /* what lies further off was reached by a tail call */
        if (span_find(flow->settled, node->address))
            continue;
        for (uint64_t at = node->address - file->code_start; at < end - file->code_start; at++)
            flow->traced[at / 8] |= 1 << at % 8;
        struct unwind_row row = frame_shape_row(node->shape);
        if (node->address != run.end || !row_equals(row, run.row)) {
            span_add(flow->rows, run.start, run.end, run.row);
            run = (struct span){node->address, .row = row};
        }
        /* A signal trampoline has the byte before it. */
        run.end = end - (span_find(flow->settled, end - 1) != NULL);
    }
    span_add(flow->rows, run.start, run.end, run.row);
    span_add(flow->functions, trace->entry, own_end, (struct unwind_row){0});
}

static enum outcome run_trace(struct trace trace)
{
    struct flow *flow = trace.flow;
    flow->depth++;
    bool consistent = reach(&trace, trace.entry, FRAME_SHAPE_AT_ENTRY) && propagate(&trace);
    if (consistent && trace.has_switch)
        trace_cases(&trace);
    flow->depth--;
    enum outcome outcome = UNTRACEABLE;
    if (consistent && (trace.certain || trace.proven)) {
        commit(&trace);
        outcome = trace.returns ? RETURNS : trace.wary ? UNTRACEABLE : NEVER_RETURNS;
    }
    ARRAY_FREE(&trace.nodes);
    ARRAY_FREE(&trace.pending);
    map_deinit(&trace.node_index);
    return outcome;
}

static enum outcome trace_function(struct flow *flow, uint64_t entry, bool certain)
{
    if (certain && map_put(&flow->outcomes, entry, RETURNS) < 0)
        return UNTRACEABLE;
    enum outcome outcome;
    size_t dead_ends;
    do {
        dead_ends = flow->dead_ends.count;
        outcome = run_trace((struct trace){flow, entry, certain});
    } while (outcome == UNTRACEABLE && flow->dead_ends.count > dead_ends);
    if (certain && outcome == UNTRACEABLE)
        outcome = run_trace((struct trace){flow, entry, certain, .wary = true});
    if (certain || outcome != UNTRACEABLE)
        map_put(&flow->outcomes, entry, outcome);
    return outcome;
}

static enum outcome outcome_of(struct flow *flow, uint64_t address)
{
    uint32_t outcome = map_get(&flow->outcomes, address);
    if (outcome != MAP_ABSENT && outcome != DECLARED)
        return outcome;
    bool traceable = flow->depth < MAX_DEPTH && is_traceable(flow, address) &&
                     !span_find(flow->settled, address);
    return traceable ? trace_function(flow, address, true) : RETURNS;
}

// NOLINTEND(misc-no-recursion)

void flow_declare(struct flow *flow, uint64_t address)
{
    if (is_traceable(flow, address) && !is_function(flow, address))
        map_put(&flow->outcomes, address, DECLARED);
}

void flow_trace(struct flow *flow, uint64_t address)
{
    outcome_of(flow, address);
}

void flow_sweep(struct flow *flow, uint64_t start, uint64_t end)
{
    bool after_break = true; /* whether the instruction before cannot lead here */
    for (uint64_t address = start; address < end && is_traceable(flow, address);) {
        struct instruction step = {.bytes = 1, .control = CONTROL_TRAP};
        if (map_get(&flow->outcomes, address) == DECLARED)
            flow_trace(flow, address);
        const struct span *settled = span_find(flow->settled, address);
        if (settled) {
            address = settled->end;
            after_break = true;
            continue;
        }
        if (!is_traced(flow, address)) {
            if (++flow->steps > MAX_STEPS || !code_at(&flow->code, address, 1).left)
                return;
            bool referenced = map_get(&flow->references, address) != MAP_ABSENT;
            bool decoded = instruction_decode(&flow->code, address, &step);
            if (!decoded && flow->handwritten) {
                address = (address | (DATA_STRIDE_BYTES - 1)) + 1;
                after_break = true;
                continue;
            }
            if (decoded && !step.padding && (after_break || referenced) &&
                !is_function(flow, address))
                trace_function(flow, address, referenced);
        }
        if (!step.padding)
            after_break = step.control != CONTROL_NEXT && step.control != CONTROL_BRANCH;
        address += step.bytes;
    }
}

void flow_deinit(struct flow *flow)
{
    map_deinit(&flow->outcomes);
    map_deinit(&flow->references);
    map_deinit(&flow->dead_ends);
    free(flow->traced);
}
