#include "tests/unit/unit.h"

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/history/trim.h"

/* Ten busy seconds, of which the last four have timestamps. */
static uint64_t weight_between(uint64_t since_s, uint64_t until_s)
{
    AUTO(profile_deinit)
    struct profile profile = {.recording = {.duration_ns = 10 * NS_PER_S,
                                            .period_ns = NS_PER_S,
                                            .sample_count = 10,
                                            .held_since_ns = 6 * NS_PER_S}};
    assert_int_equal(ARRAY_PUSH(&profile.processes, (struct profile_process){1}), 0);
    assert_int_equal(ARRAY_PUSH(&profile.threads, (struct profile_thread){0, 1}), 0);
    uint32_t frame = profile_intern_label(&profile, "work", FUNCTION_NAMED);
    uint32_t node = profile_intern_node(&profile, 0, PROFILE_NONE, frame);
    profile.nodes.items[node].self_ns = 10 * NS_PER_S;
    for (uint64_t second = 6; second < 10; second++)
        assert_int_equal(
            ARRAY_PUSH(&profile.samples, (struct profile_sample){second * NS_PER_S, node, 1}), 0);
    assert_int_equal(trim_window(&profile, since_s * NS_PER_S, until_s * NS_PER_S), 0);
    assert_int_equal(profile.notes.count, since_s < 6);
    return profile_weight(&profile);
}

static void stacks_that_lost_their_times_lie_before_those_that_have_them(void **state)
{
    (void)state;
    for (uint64_t since_s = 0; since_s < 10; since_s++)
        for (uint64_t until_s = since_s + 1; until_s <= 10; until_s++)
            assert_int_equal(weight_between(since_s, until_s), (until_s - since_s) * NS_PER_S);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_that_lost_their_times_lie_before_those_that_have_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
