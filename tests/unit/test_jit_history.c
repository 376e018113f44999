#include "common/base/cleanup.h"
#include "daemon/recording/file_growth.h"
#include "daemon/recording/jit_history.h"
#include "tests/unit/unit.h"

#define START_NS 1000

/* One stack, whose outer frame is "old" until 40 and "new" from then on. */
static uint32_t make_stack(struct profile *profile, struct jit_history *history)
{
    profile->recording = (struct profile_recording){.period_ns = 1, .start_monotonic_ns = START_NS};
    assert_int_equal(jit_history_add(history, 0x10, "long gone", 1), 0);
    assert_int_equal(jit_history_add(history, 0x10, "old", 2), 0);
    assert_int_equal(jit_history_add(history, 0x10, "new", START_NS + 40), 0);
    assert_int_equal(jit_history_add(history, 0x20, "leaf", START_NS + 90), 0);
    uint32_t outer =
        profile_intern_node(profile, 0, PROFILE_NONE, profile_intern_frame(profile, 0, 0x10));
    return profile_intern_node(profile, 0, outer, profile_intern_frame(profile, 0, 0x20));
}

static const char *name_of(const struct profile *profile, uint32_t node)
{
    return profile_text(profile,
                        profile_frame_function(profile, profile->nodes.items[node].frame)->name);
}

static const char *caller_of(const struct profile *profile, uint32_t node)
{
    assert_string_equal(name_of(profile, node), "leaf");
    return name_of(profile, profile->nodes.items[node].parent);
}

static void every_timed_row_moves_with_its_weight(void **state)
{
    (void)state;
    AUTO(profile_deinit) struct profile profile = {0};
    AUTO(jit_history_deinit) struct jit_history history = {0};
    uint32_t node = make_stack(&profile, &history);
    profile.nodes.items[node].self_ns = 100;
    for (uint64_t time_ns = 0; time_ns < 100; time_ns++)
        ARRAY_PUSH(&profile.samples, (struct profile_sample){time_ns, node, 1, .labels = 1});
    ARRAY_PUSH(&profile.portions, (struct profile_portion){node, 1, STATE_RUNNING, 100});
    ARRAY_PUSH(&profile.portions, (struct profile_portion){node, 0, STATE_BLOCKED, 9});
    ARRAY_PUSH(&profile.waits, (struct profile_wait){50, 7, node, 0, STATE_BLOCKED});
    ARRAY_PUSH(&profile.markers, (struct profile_marker){50, .node = node});
    ARRAY_PUSH(&profile.markers, (struct profile_marker){50, .node = PROFILE_NONE});
    ARRAY_PUSH(&profile.heap_sites, (struct profile_heap_site){node, 96, 12, 64, 8});
    ARRAY_PUSH(&profile.allocations, (struct profile_allocation){50, 0, 8, 32, node});
    assert_int_equal(jit_history_apply(&history, RUNTIME_UNKNOWN, &profile, 0), 0);

    ARRAY_EACH (sample, &profile.samples)
        assert_string_equal(caller_of(&profile, sample->node),
                            sample->time_ns < 40 ? "old" : "new");
    uint32_t later = profile.samples.items[99].node;
    assert_int_equal(profile.nodes.count, 4);
    assert_int_equal(profile.nodes.items[node].self_ns, 40);
    assert_int_equal(profile.nodes.items[later].self_ns, 60);
    const uint64_t portions_ns[2][STATE_BLOCKED + 1] = {{40, 0, 2}, {60, 0, 7}};
    assert_int_equal(profile.portions.count, 4);
    ARRAY_EACH (portion, &profile.portions)
        assert_int_equal(portion->time_ns, portions_ns[portion->node == later][portion->state]);
    assert_int_equal(profile.waits.items[0].node, later);
    assert_int_equal(profile.markers.items[0].node, later);
    assert_int_equal(profile.markers.items[1].node, PROFILE_NONE);
    assert_int_equal(profile.heap_sites.items[0].allocated_bytes, 64);
    assert_int_equal(profile.heap_sites.items[1].node, later);
    assert_int_equal(profile.heap_sites.items[1].live_count, 4);
}

static void weight_without_times_is_named_only_where_that_is_clear(void **state)
{
    (void)state;
    const struct {
        uint64_t held_since_ns;
        const char *name;
    } cases[] = {{30, "old"}, {43, "old"}, {80, "[replaced code]"}, {4000, "new"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO(profile_deinit) struct profile profile = {0};
        AUTO(jit_history_deinit) struct jit_history history = {0};
        uint32_t node = make_stack(&profile, &history);
        profile.recording.held_since_ns = cases[i].held_since_ns;
        assert_int_equal(jit_history_apply(&history, RUNTIME_UNKNOWN, &profile, 0), 0);
        assert_string_equal(caller_of(&profile, node), cases[i].name);
    }
}

static void growth_never_dates_a_byte_too_late_and_stays_small(void **state)
{
    (void)state;
    AUTO(file_growth_deinit) struct file_growth growth = {0};
    for (uint64_t look = 1; look <= 100000; look++)
        file_growth_observe(&growth, 10 * look, 2 * look, 10 * look - 3);
    assert_true(growth.steps.count <= 16384);
    for (uint64_t look = 1; look <= 100000; look++)
        assert_true(file_growth_time(&growth, 2 * look) <= 10 * look - 3);
    assert_int_equal(file_growth_time(&growth, 199999), 999990);
    assert_int_equal(file_growth_time(&growth, 200000), 999997);
    assert_int_equal(file_growth_time(&growth, 200001), 1000000);
}

static void a_function_has_one_name_whatever_compiled_it(void **state)
{
    (void)state;
    const char *const cases[][3] = {
        {"JS:*parse /my src/lexer.js:12:7", "parse lexer.js:12", "/my src/lexer.js"},
        {"LazyCompile:~parse /my src/lexer.js:12:7", "parse lexer.js:12", "/my src/lexer.js"},
        {"LazyCompile:*parse /my src/lexer.js:12", "parse lexer.js:12", "/my src/lexer.js"},
        {"Function:^emit node:events:456", "emit node:events:456", "node:events"},
        {"JS:^ file:///a/b.mjs:1:1", "(anonymous) b.mjs:1", "/a/b.mjs"},
        {"JS:+get size node:internal/x:3:4", "get size node:internal/x:3", "node:internal/x"},
        {"RegExp:a b:1:2", "RegExp:a b:1:2", ""},
        {"JS:*odd", "JS:*odd", ""},
    };
    AUTO(profile_deinit) struct profile profile = {0};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        uint32_t function = jit_label_function(&profile, 0, RUNTIME_NODE, cases[i][0]);
        assert_int_equal(function, i ? i - 1 : 0);
        assert_string_equal(profile_function_name(&profile, function), cases[i][1]);
        assert_string_equal(profile_text(&profile, profile.functions.items[function].file),
                            cases[i][2]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_timed_row_moves_with_its_weight),
        cmocka_unit_test(weight_without_times_is_named_only_where_that_is_clear),
        cmocka_unit_test(growth_never_dates_a_byte_too_late_and_stays_small),
        cmocka_unit_test(a_function_has_one_name_whatever_compiled_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
