/* Seeded property: whatever a thread does between two walks, its trail changes neither. */
#include "tests/unit/unit.h"

#include <string.h>
#include <sys/mman.h>

#include "common/base/array.h"
#include "common/base/cleanup.h"
#include "common/symbols/row_writer.h"
#include "common/unwind/trail.h"

#define CODE_START 0x7f0000001000
#define FUNCTION_BYTES UINT64_C(0x180)
#define FUNCTIONS 12 /* the first is the root, and the last is generated code, without rows */
#define MAX_DEPTH (2 * TRAIL_MARKS)
#define STACK_BYTES (UINT64_C(1) << 20)
#define GUARD_BYTES (UINT64_C(64) << 10)

struct thread {
    uint64_t seed;
    struct unwind_row rows[FUNCTIONS];
    struct unwind_table *table;
    uint32_t sequence;
    uint64_t low[2]; /* of its own stack, and of a coroutine's */
    struct walk_frame frames[MAX_DEPTH];
    size_t depth;
    struct row_cache cache;
    struct trail trail;
    struct trail_mark marks[TRAIL_MARKS];
};

static uint64_t pick(struct thread *thread, uint64_t limit)
{
    return random_below(&thread->seed, limit);
}

/* As after dlclose and dlopen: other rows at the same addresses. With so few shapes of frame,
 * different callers often have the same sp. */
static void load_code(struct thread *thread)
{
    struct row_writer writer;
    row_writer_init(&writer, 0, FUNCTIONS * FUNCTION_BYTES);
    for (size_t i = 0; i < FUNCTIONS; i++) {
        struct unwind_row row = {.kind = ROW_FP, .fp_offset = -16, .cfa_offset = 16};
        if (!i) {
            row.kind = ROW_ROOT;
        } else if (i < FUNCTIONS - 1 && pick(thread, 4)) {
            bool saves_fp = step_return_offset(0) >= 0 || pick(thread, 2);
            row = (struct unwind_row){.kind = ROW_SP,
                                      .fp_offset = (int16_t)(saves_fp ? -16 - 8 * (int)(i % 2) : 0),
                                      .cfa_offset = 32 + 16 * (int32_t)pick(thread, 2)};
        }
        thread->rows[i] = row;
        row_writer_add(&writer, i * FUNCTION_BYTES, (i + 1) * FUNCTION_BYTES, row);
    }
    free(thread->table);
    thread->table = row_writer_finish(&writer);
    thread->sequence++;
    memset(&thread->cache, 0, sizeof thread->cache);
}

static uint64_t place_in(struct thread *thread, uint64_t function)
{
    return CODE_START + function * FUNCTION_BYTES + 8 + 0x100 * pick(thread, 2);
}

static void put(uint64_t address, uint64_t word)
{
    *(uint64_t *)address = word;
}

/* One time in `odd_share` it goes to generated code, or moves to the coroutine's stack. */
static void call(struct thread *thread, uint64_t odd_share)
{
    struct walk_frame caller = thread->frames[thread->depth - 1], frame = caller;
    uint64_t function = pick(thread, odd_share) ? 1 + pick(thread, FUNCTIONS - 2) : FUNCTIONS - 1;
    struct unwind_row row = thread->rows[function];
    put(caller.sp + step_return_offset(row.fp_offset), caller.pc);
    if (row.fp_offset)
        put(caller.sp + row.fp_offset, caller.fp);
    frame.pc = place_in(thread, function);
    if (row.kind == ROW_SP) {
        frame.sp -= row.cfa_offset;
        frame.fp = row.fp_offset ? pick(thread, 2) : frame.fp;
    } else {
        frame.fp = caller.sp - 16;
        frame.sp = frame.fp - 16 * pick(thread, 3);
        if (frame.sp > thread->low[0] && !pick(thread, odd_share))
            frame.sp = thread->low[1] + STACK_BYTES - 64;
    }
    thread->frames[thread->depth++] = frame;
}

static void move_to_depth(struct thread *thread, size_t lowest, size_t depth, uint64_t odd_share)
{
    thread->depth = lowest < thread->depth ? lowest : thread->depth;
    while (thread->depth < depth)
        call(thread, odd_share);
}

static bool reach_either_stack(struct walk_memory *memory, uint64_t address)
{
    const struct thread *thread = memory->context;
    for (size_t i = 0; i < LENGTH(thread->low); i++)
        if (address - thread->low[i] <= STACK_BYTES - 8) {
            memory->low = thread->low[i];
            memory->high = thread->low[i] + STACK_BYTES;
            return true;
        }
    return false;
}

static enum walk_end walk_thread(struct thread *thread, struct walk *walk)
{
    uint64_t generated = CODE_START + (FUNCTIONS - 1) * FUNCTION_BYTES;
    struct walk_region regions[] = {{CODE_START, generated, CODE_START, thread->table},
                                    {generated, generated + FUNCTION_BYTES}};
    struct walk_memory memory = {.reach = reach_either_stack, .context = thread};
    walk->frame = thread->frames[thread->depth - 1];
    walk->frame.interrupted = true;
    reach_either_stack(&memory, walk->frame.sp);
    walk->regions = regions;
    walk->region_count = LENGTH(regions);
    walk->memory = &memory;
    enum walk_end end = walk_run(walk);
    walk->regions = NULL;
    walk->memory = NULL;
    return end;
}

/* Returns whether the stack was whole. */
static bool compare_walks(struct thread *thread, size_t capacity)
{
    static uint64_t addresses[2][MAX_DEPTH + 1];
    addresses[1][capacity] = 0;
    struct walk full = {.addresses = addresses[0], .capacity = capacity};
    struct walk quick = {.addresses = addresses[1],
                         .capacity = capacity,
                         .cache = &thread->cache,
                         .trail = trail_for(&thread->trail, thread->sequence)};
    enum walk_end end = walk_thread(thread, &full);
    assert_int_equal(walk_thread(thread, &quick), end);
    assert_int_equal(quick.count, full.count);
    assert_int_equal(quick.frame.pc, full.frame.pc);
    assert_int_equal(quick.frame.sp, full.frame.sp);
    assert_int_equal(quick.frame.fp, full.frame.fp);
    assert_true(memcmp(addresses[1], addresses[0], full.count * sizeof(uint64_t)) == 0);
    assert_int_equal(addresses[1][capacity], 0);
    return end == WALK_ROOT;
}

/* Each stack lies between pages that cannot be read. */
static int create_thread(void **state)
{
    struct thread *thread = *state = calloc(1, sizeof *thread);
    char *block = mmap(NULL, 2 * STACK_BYTES + 3 * GUARD_BYTES, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(block != MAP_FAILED);
    for (size_t i = 0; i < LENGTH(thread->low); i++) {
        thread->low[i] = (uintptr_t)block + GUARD_BYTES + (1 - i) * (STACK_BYTES + GUARD_BYTES);
        assert_int_equal(mprotect((void *)thread->low[i], STACK_BYTES, PROT_READ | PROT_WRITE), 0);
    }
    thread->seed = 1;
    thread->trail.marks = thread->marks;
    load_code(thread);
    thread->frames[thread->depth++] =
        (struct walk_frame){place_in(thread, 0), thread->low[0] + STACK_BYTES - 32};
    return 0;
}

static int destroy_thread(void **state)
{
    struct thread *thread = *state;
    munmap((void *)(thread->low[1] - GUARD_BYTES), 2 * STACK_BYTES + 3 * GUARD_BYTES);
    free(thread->table);
    free(thread);
    return 0;
}

static void changing_stacks_are_walked_the_same(void **state)
{
    struct thread *thread = *state;
    size_t rounds = 100000, whole = 0;
    for (size_t round = 0; round < rounds; round++) {
        size_t lowest = pick(thread, 4) ? thread->depth - pick(thread, thread->depth) / 4 : 1;
        move_to_depth(thread, lowest, 1 + pick(thread, 16), 30);
        whole += compare_walks(thread, pick(thread, 8) ? MAX_DEPTH : 1 + pick(thread, 16));
    }
    assert_true(whole > rounds / 2);
}

/* The inner frames stay just as they were, and one word further out does not. */
static void a_changed_word_is_noticed(void **state)
{
    struct thread *thread = *state;
    for (size_t round = 0; round < 30000; round++) {
        move_to_depth(thread, 1, 12, 100);
        compare_walks(thread, MAX_DEPTH);
        const struct walk_frame *other = &thread->frames[pick(thread, thread->depth)];
        uint64_t words[] = {other->pc, other->fp, other->sp, 0};
        put(thread->frames[pick(thread, thread->depth - 1)].sp - 8 * (1 + pick(thread, 3)),
            words[pick(thread, LENGTH(words))]);
        compare_walks(thread, MAX_DEPTH);
        thread->frames[thread->depth - 1].fp = other->fp;
        compare_walks(thread, MAX_DEPTH);
    }
}

static void other_rows_for_the_same_stack_are_followed(void **state)
{
    struct thread *thread = *state;
    for (size_t round = 0; round < 500; round++) {
        move_to_depth(thread, 1, 8, 100);
        assert_true(compare_walks(thread, MAX_DEPTH));
        load_code(thread);
        compare_walks(thread, MAX_DEPTH);
    }
}

static void stacks_deeper_than_the_trail_are_whole(void **state)
{
    struct thread *thread = *state;
    for (size_t round = 0; round < 200; round++) {
        size_t depth = round % 4 ? 1 + pick(thread, MAX_DEPTH) : TRAIL_MARKS + pick(thread, 4);
        move_to_depth(thread, round % 4 ? 1 + pick(thread, MAX_DEPTH) : 1, depth, UINT64_MAX);
        thread->trail.count *= round % 8 != 0;
        assert_true(compare_walks(thread, MAX_DEPTH));
        assert_true(thread->trail.count <= TRAIL_MARKS / 2);
    }
}

/* Only the leaf's row is left, so nothing but the trail can give the rest. */
static void the_trail_is_used(void **state)
{
    struct thread *thread = *state;
    static uint64_t addresses[MAX_DEPTH];
    for (size_t round = 0; round < 200; round++) {
        move_to_depth(thread, 1 + pick(thread, thread->depth), 50, UINT64_MAX);
        assert_true(compare_walks(thread, MAX_DEPTH));
        struct walk_frame leaf = thread->frames[thread->depth - 1];
        struct walk_region region = {leaf.pc, leaf.pc + 1, CODE_START, thread->table};
        struct walk_memory memory = {leaf.sp, thread->low[0] + STACK_BYTES};
        leaf.interrupted = true;
        memset(&thread->cache, 0, sizeof thread->cache);
        struct walk walk = {&region,        1,
                            &memory,        leaf,
                            addresses,      .capacity = MAX_DEPTH,
                            &thread->cache, .trail = &thread->trail};
        assert_int_equal(walk_run(&walk), WALK_ROOT);
        assert_int_equal(walk.count, thread->depth);
    }
}

static void marks_lead_to_no_read_outside_the_stack(void **state)
{
    struct thread *thread = *state;
    for (size_t round = 0; round < 20000; round++) {
        move_to_depth(thread, 1, 6, UINT64_MAX);
        thread->trail.count = 1;
        uint64_t edge = thread->low[0] + pick(thread, 2) * STACK_BYTES;
        thread->marks[0] =
            (struct trail_mark){.fp_below = pick(thread, 64), .sp = edge + pick(thread, 128) - 64};
        assert_true(compare_walks(thread, MAX_DEPTH));
    }
}

#define WITH_THREAD(test) cmocka_unit_test_setup_teardown(test, create_thread, destroy_thread)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_THREAD(changing_stacks_are_walked_the_same),
        WITH_THREAD(a_changed_word_is_noticed),
        WITH_THREAD(other_rows_for_the_same_stack_are_followed),
        WITH_THREAD(stacks_deeper_than_the_trail_are_whole),
        WITH_THREAD(the_trail_is_used),
        WITH_THREAD(marks_lead_to_no_read_outside_the_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
