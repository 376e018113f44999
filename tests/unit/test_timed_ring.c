#include <string.h>

#include "daemon/recording/store.h"
#include "tests/unit/unit.h"

enum {
    LIMIT = 400,
    STEPS = 20000
};

static void kinds_leave_together_and_are_complete_after_the_horizon(void **state)
{
    (void)state;
    struct store store;
    const struct profile *profile = &store.profile;
    assert_int_equal(store_init(&store, LIMIT), 0);
    store_keep(&store, TIMED_COUNTER, &(struct profile_counter){0, 1, 0, COUNTER_RSS});
    store_keep(&store, TIMED_COUNTER, &(struct profile_counter){5, 2, 0, COUNTER_RSS});
    store_keep(&store, TIMED_WAIT, &(struct profile_wait){0, STEPS});
    for (uint64_t i = 0; i < STEPS; i++) {
        /* Out of order, as rings are drained in turn. */
        store_keep(&store, TIMED_SAMPLE, &(struct profile_sample){i ^ 15});
        if (i % 10 == 0) {
            store_keep(&store, TIMED_MARKER, &(struct profile_marker){i});
            store_keep(&store, TIMED_ALLOCATION, &(struct profile_allocation){0, i});
        }
    }
    uint64_t held = STEPS - profile->recording.held_since_ns;
    assert_in_range(held, LIMIT * 3 / 4, LIMIT);
    assert_int_equal(profile->samples.count, held);
    assert_int_equal(profile->markers.count, held / 10);
    assert_int_equal(profile->allocations.count, held / 10);
    assert_int_equal(profile->waits.count, 1);
    assert_int_equal(profile->counters.count, 1);
    assert_int_equal(profile->counters.items[0].bytes, 2);
    assert_int_equal(profile->counters.items[0].time_ns, profile->recording.held_since_ns);
    assert_int_equal(timed_ring_explain(&store.ring, &store.profile), 0);
    assert_int_equal(profile->notes.count, 0);
    store_deinit(&store);
}

static void a_flood_pushes_out_only_its_own_kind(void **state)
{
    (void)state;
    struct store store;
    const struct profile *profile = &store.profile;
    assert_int_equal(store_init(&store, LIMIT), 0);
    for (uint64_t i = 0; i < STEPS; i++) {
        if (i % 100 == 0)
            store_keep(&store, TIMED_SAMPLE, &(struct profile_sample){i});
        store_keep(&store, TIMED_MARKER, &(struct profile_marker){i});
        store_keep(&store, TIMED_COUNTER, &(struct profile_counter){i, 1, i});
    }
    assert_int_equal(profile->recording.held_since_ns, 0);
    assert_int_equal(profile->samples.count, STEPS / 100);
    assert_true(profile->markers.capacity <= LIMIT);
    assert_int_equal(profile->markers.count + store.ring.crowded_out[TIMED_MARKER], STEPS);
    assert_int_equal(profile->counters.items[profile->counters.count - 1].process, STEPS - 1);
    assert_int_equal(timed_ring_explain(&store.ring, &store.profile), 0);
    assert_non_null(strstr(profile_text(profile, profile->notes.items[0]), "too many markers"));
    store_deinit(&store);
}

static void portions_keep_their_time_at_the_cap(void **state)
{
    (void)state;
    struct store store;
    assert_int_equal(store_init(&store, LIMIT), 0);
    for (uint32_t i = 0; i < 20; i++) {
        store.room = i < 10 ? ROOM_PLENTY : ROOM_FOR_LEAVES;
        store_add_portion(&store, (struct profile_portion){7, 1 + i / 2, STATE_BLOCKED, 100});
    }
    assert_int_equal(store.profile.portions.count, 6);
    ARRAY_EACH (portion, &store.profile.portions)
        assert_int_equal(portion->time_ns, portion->labels ? 200 : 1000);
    store_deinit(&store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinds_leave_together_and_are_complete_after_the_horizon),
        cmocka_unit_test(a_flood_pushes_out_only_its_own_kind),
        cmocka_unit_test(portions_keep_their_time_at_the_cap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
