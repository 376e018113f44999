/* Seeded properties: the tree operations, totals and formats against a plain list of stacks, in
 * which a function is a letter and a stack a word. */
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/format/format.h"
#include "common/format/import.h"
#include "common/profile/filter.h"
#include "common/profile/merge.h"
#include "common/profile/snapshot.h"
#include "common/profile/totals.h"

#define ROUNDS 200
#define STACKS 40
#define MAX_DEPTH 9
#define PERIOD_NS 1000
#define LETTERS 7

static const char *const letters[LETTERS] = {"a", "b", "c", "d", "e", "f", "g"};

struct stack {
    char calls[MAX_DEPTH + 1];
    uint32_t thread;
    uint64_t weight;
};

static void add_stack(struct profile *profile, const struct stack *stack, uint64_t *seed)
{
    uint32_t node = PROFILE_NONE;
    struct profile_frame frame = {.module = PROFILE_NONE, .inlined_into = PROFILE_NONE};
    for (const char *call = stack->calls; *call; call++) {
        frame.function = (uint32_t)(*call - 'a');
        frame.address = random_below(seed, 2);
        frame.inlined_into = profile_intern_named_frame(profile, &frame);
        if (call[1] && random_below(seed, 3) == 0)
            continue; /* the next call is inlined here */
        uint32_t parent = node;
        node = profile_intern_node(profile, stack->thread, parent, frame.inlined_into);
        assert_int_equal(profile_find_node(profile, stack->thread, parent, frame.inlined_into),
                         node);
        frame.inlined_into = PROFILE_NONE;
    }
    profile->nodes.items[node].self_ns += stack->weight;
    struct profile_sample sample = {random_below(seed, 99), node,
                                    (uint32_t)(stack->weight / PERIOD_NS)};
    assert_int_equal(ARRAY_PUSH(&profile->samples, sample), 0);
}

static void generate(struct profile *profile, struct stack *stacks, uint64_t seed)
{
    *profile = (struct profile){.recording = {.period_ns = PERIOD_NS, .duration_ns = 100}};
    assert_int_equal(ARRAY_PUSH(&profile->processes, (struct profile_process){1, -1}), 0);
    for (int32_t tid = 1; tid <= 2; tid++)
        assert_int_equal(ARRAY_PUSH(&profile->threads, (struct profile_thread){0, tid}), 0);
    for (size_t i = 0; i < LETTERS; i++)
        profile_intern_label(profile, letters[i], FUNCTION_NAMED);
    for (struct stack *stack = stacks; stack < stacks + STACKS; stack++) {
        *stack = (struct stack){"", (uint32_t)random_below(&seed, 2),
                                (1 + random_below(&seed, 70000)) * PERIOD_NS};
        for (size_t i = 1 + random_below(&seed, MAX_DEPTH); i-- > 0;)
            stack->calls[i] = (char)('a' + random_below(&seed, LETTERS));
        add_stack(profile, stack, &seed);
    }
    profile_sum_totals(profile);
}

/* `[` is the first letter of FILTER_EXCLUDED. */
static void assert_totals(const struct profile *profile, const struct stack *stacks, size_t count)
{
    AUTO(totals_deinit) struct totals totals;
    assert_int_equal(totals_init(&totals, profile, TOTALS_BY_NAME), 0);
    uint64_t whole = 0;
    for (size_t i = 0; i < count; i++)
        whole += stacks[i].weight;
    assert_int_equal(totals.whole, whole);
    ARRAY_EACH (row, &totals.rows) {
        char letter = *profile_function_name(profile, row->function);
        uint64_t self = 0, total = 0;
        for (const struct stack *stack = stacks; stack < stacks + count; stack++) {
            self += stack->calls[strlen(stack->calls) - 1] == letter ? stack->weight : 0;
            total += strchr(stack->calls, letter) ? stack->weight : 0;
        }
        assert_int_equal(row->self, self);
        assert_int_equal(row->total, total);
    }
}

static void assert_tree(const struct profile *profile, const struct stack *stacks)
{
    AUTO(call_tree_deinit) struct call_tree tree;
    assert_int_equal(call_tree_init(&tree, profile, (struct call_tree_options){0}), 0);
    char path[MAX_DEPTH];
    for (struct call_walk walk = {0}; call_tree_next(&tree, &walk, true);) {
        path[walk.depth - 1] = *call_tree_name(&tree, walk.node);
        uint64_t total = 0;
        for (size_t i = 0; i < STACKS; i++)
            total += strncmp(stacks[i].calls, path, walk.depth) == 0 ? stacks[i].weight : 0;
        assert_int_equal(tree.nodes.items[walk.node].total, total);
    }
}

static void apply_plainly(const struct filter *filter, struct stack *stack)
{
    if (filter->threads.count && stack->thread != 1)
        stack->weight = 0;
    for (size_t i = 0; i < filter->focus.count; i++)
        stack->weight = strstr(stack->calls, filter->focus.items[i]) ? stack->weight : 0;
    for (size_t i = 0; i < filter->exclude.count; i++)
        stack->calls[strcspn(stack->calls, filter->exclude.items[i])] = '\0';
    if (!*stack->calls)
        memcpy(stack->calls, "[", sizeof "[");
}

static void operations_match_the_plain_list(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        AUTO(profile_deinit) struct profile profile;
        struct stack stacks[STACKS];
        generate(&profile, stacks, round);
        struct filter filter = {.threads = {{"2"}, random_below(&seed, 2)},
                                .since.kind =
                                    random_below(&seed, 2) ? MOMENT_AFTER_START : MOMENT_NONE,
                                .since.text = "+0"};
        for (uint64_t count = random_below(&seed, 5); count; count--)
            patterns_add(letters[random_below(&seed, LETTERS)],
                         random_below(&seed, 2) ? &filter.focus : &filter.exclude, NULL);
        assert_int_equal(filter_apply(&filter, &profile, NULL), 0);
        for (size_t i = 0; i < STACKS; i++)
            apply_plainly(&filter, &stacks[i]);
        assert_totals(&profile, stacks, STACKS);
        assert_tree(&profile, stacks);
        uint64_t timed = 0;
        ARRAY_EACH (sample, &profile.samples)
            timed += profile.nodes.items[sample->node].self_ns ? sample->periods * PERIOD_NS : 1;
        assert_int_equal(timed, profile_weight(&profile));
    }
}

static void merging_adds(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        AUTO(profile_deinit) struct profile first;
        AUTO(profile_deinit) struct profile second;
        struct stack stacks[2 * STACKS];
        generate(&first, stacks, round);
        generate(&second, stacks + STACKS, round + ROUNDS);
        AUTO(merger_deinit) struct merger merger = {.consecutive = round % 2};
        AUTO(profile_deinit) struct profile sum = {0};
        assert_int_equal(merger_add(&merger, &first, NULL) ?: merger_add(&merger, &second, NULL) ?: merger_finish(&merger, &sum, NULL), 0);
        assert_int_equal(sum.threads.count, merger.consecutive ? 2 : 4);
        assert_int_equal(sum.functions.count, LETTERS);
        assert_totals(&sum, stacks, LENGTH(stacks));
    }
}

static char *encode(const struct profile *profile, const char *name, size_t *length)
{
    const struct format *format;
    char *bytes = NULL;
    FILE *stream = open_memstream(&bytes, length);
    assert_int_equal(format_choose(name, NULL, &format, NULL), 0);
    assert_int_equal(format->write(stream, profile, &(struct format_options){0}, NULL), 0);
    fclose(stream);
    return bytes;
}

static void readable_formats_come_back_the_same(void **state)
{
    (void)state;
    static const char *const names[] = {"msgpack", "pprof", "folded"};
    for (uint64_t round = 0; round < ROUNDS; round++) {
        AUTO(profile_deinit) struct profile profile;
        AUTO(profile_deinit) struct profile copy;
        struct stack stacks[STACKS];
        size_t length;
        generate(&profile, stacks, round);
        AUTO_FREE char *bytes = encode(&profile, names[round % LENGTH(names)], &length);
        struct import_options options = {.rate_hz = 1000000000 / PERIOD_NS};
        assert_int_equal(import_bytes(&copy, bytes, length, &options, NULL, NULL), 0);
        assert_totals(&copy, stacks, STACKS);
        assert_tree(&copy, stacks);
    }
}

static void a_snapshot_that_is_cut_anywhere_says_so(void **state)
{
    (void)state;
    AUTO(profile_deinit) struct profile profile;
    struct stack stacks[STACKS];
    size_t length;
    generate(&profile, stacks, 1);
    AUTO_FREE char *bytes = encode(&profile, "msgpack", &length);
    for (size_t cut = 1; cut < length; cut++) {
        struct profile copy;
        struct error error;
        assert_int_equal(snapshot_decode(&copy, bytes, cut, &error), -EBADMSG);
        assert_non_null(strstr(error.message, "cut off"));
    }
}

static void frames_are_told_apart_when_their_keys_collide(void **state)
{
    (void)state;
    AUTO(profile_deinit) struct profile profile = {0};
    uint32_t first = profile_intern_frame(&profile, 1, 0);
    uint64_t key = 0;
    for (size_t i = 0; i < profile.frame_index.capacity; i++)
        key |= profile.frame_index.slots[i].key;
    uint32_t second = profile_intern_frame(&profile, 0, key);
    assert_int_not_equal(first, second);
    assert_int_equal(profile_intern_frame(&profile, 1, 0), first);
    assert_int_equal(profile_intern_frame(&profile, 0, key), second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operations_match_the_plain_list),
        cmocka_unit_test(merging_adds),
        cmocka_unit_test(readable_formats_come_back_the_same),
        cmocka_unit_test(a_snapshot_that_is_cut_anywhere_says_so),
        cmocka_unit_test(frames_are_told_apart_when_their_keys_collide),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
