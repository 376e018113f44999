#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "daemon/engine/signal/record_reader.h"
#include "daemon/recording/store.h"
#include "tests/unit/unit.h"

enum {
    PERIOD_NS = 1000,
    THREADS = 3,
    SAMPLES = 4000
};

static struct stack stack;

static void begin(struct store *store, size_t sample_limit)
{
    assert_int_equal(store_init(store, sample_limit), 0);
    store->profile.recording.period_ns = PERIOD_NS;
}

/* Few addresses, so that stacks share much, and recur. */
static uint32_t invent(uint64_t *seed, uint64_t *addresses)
{
    uint32_t count = 1 + random_below(seed, 8);
    for (uint32_t i = 0; i < count; i++)
        addresses[i] = 1 + random_below(seed, 3);
    return count;
}

static void assert_path(const struct store *store, uint32_t node, uint32_t thread)
{
    const struct profile *profile = &store->profile;
    for (uint32_t i = 0; i < stack.count; i++) {
        assert_int_equal(profile->frames.items[profile->nodes.items[node].frame].address,
                         stack.addresses[i]);
        assert_int_equal(profile->nodes.items[node].thread, thread);
        node = profile->nodes.items[node].parent;
    }
    if (stack.cut) {
        assert_int_equal(profile->nodes.items[node].frame, store->truncated_frame);
        node = profile->nodes.items[node].parent;
    }
    assert_int_equal(node, PROFILE_NONE);
}

static uint64_t root_total_ns(struct profile *profile, uint32_t thread)
{
    uint64_t total_ns = 0;
    profile_sum_totals(profile);
    ARRAY_EACH (node, &profile->nodes)
        total_ns += node->parent == PROFILE_NONE && node->thread == thread ? node->total_ns : 0;
    return total_ns;
}

static void every_sample_ends_at_its_own_path(void **state)
{
    (void)state;
    struct store store, plain;
    struct stack_memo memos[THREADS] = {0};
    begin(&store, SAMPLES);
    begin(&plain, SAMPLES);
    uint64_t seed = 1;
    for (uint32_t i = 0; i < SAMPLES; i++) {
        uint32_t thread = random_below(&seed, THREADS);
        stack.count = invent(&seed, stack.addresses);
        stack.cut = random_below(&seed, 10) ? LOSS_NONE : LOSS_BAD_STACK;
        struct profile_sample sample = {.time_ns = i, .periods = 1};
        assert_int_equal(store_add(&store, thread, NULL, &stack, &memos[thread], sample),
                         stack.cut);
        assert_int_equal(store_add(&plain, thread, NULL, &stack, NULL, sample), stack.cut);
        assert_path(&store, store.profile.samples.items[i].node, thread);
    }
    assert_int_equal(store.profile.nodes.count, plain.profile.nodes.count);
    for (int i = 0; i < THREADS; i++)
        ARRAY_FREE(&memos[i].entries);
    store_deinit(&store);
    store_deinit(&plain);
}

static void totals_stay_exact_at_the_cap(void **state)
{
    (void)state;
    struct store store;
    begin(&store, 100);
    size_t nodes[3];
    for (enum store_room room = ROOM_PLENTY; room <= ROOM_NONE; room++) {
        store.room = room;
        for (uint64_t i = 0; i < SAMPLES; i++) {
            uint64_t time_ns = room * SAMPLES + i;
            stack.count = 2;
            stack.cut = LOSS_NONE;
            stack.addresses[0] = 1 + room * 10 + i % 10;
            stack.addresses[1] = 1000 + time_ns;
            assert_int_equal(store_add(&store, 0, NULL, &stack, NULL,
                                       (struct profile_sample){.time_ns = time_ns, .periods = 2}),
                             room == ROOM_PLENTY ? LOSS_NONE : LOSS_MEMORY_CAP);
        }
        nodes[room] = store.profile.nodes.count;
    }
    assert_int_equal(nodes[ROOM_FOR_LEAVES], nodes[ROOM_PLENTY] + 1 + 10);
    assert_int_equal(nodes[ROOM_NONE], nodes[ROOM_FOR_LEAVES]);
    assert_int_equal(root_total_ns(&store.profile, 0), 3 * SAMPLES * 2 * PERIOD_NS);
    uint64_t held_since_ns = store.profile.recording.held_since_ns;
    assert_in_range(store.profile.samples.count, 85, 100);
    assert_int_equal(store.profile.samples.count, 3 * SAMPLES - held_since_ns);
    ARRAY_EACH (sample, &store.profile.samples)
        assert_true(sample->time_ns >= held_since_ns);
    store_deinit(&store);
}

struct sampler {
    struct ring ring;
    uint64_t seed, periods;
    pthread_t thread;
};

static void *take_samples(void *argument)
{
    struct sampler *sampler = argument;
    for (int taken = 0; taken < SAMPLES; sched_yield()) {
        size_t room;
        struct sample_record *record = ring_reserve(&sampler->ring, &room);
        if (room < 4096)
            continue;
        *record = (struct sample_record){.periods = 1 + taken++ % 3, .end = WALK_ROOT};
        record->address_count = invent(&sampler->seed, record->addresses);
        sampler->periods += record->periods;
        ring_commit(&sampler->ring, &record->header, sizeof *record + 8 * record->address_count);
    }
    return NULL;
}

static void rings_drain_into_the_store_while_they_fill(void **state)
{
    (void)state;
    static struct sampler samplers[THREADS];
    struct ring_reader readers[THREADS] = {0};
    struct store store;
    begin(&store, SAMPLES);
    for (int i = 0; i < THREADS; i++) {
        samplers[i].seed = i;
        assert_int_equal(pthread_create(&samplers[i].thread, NULL, take_samples, &samplers[i]), 0);
    }
    for (uint32_t i = 0; store.profile.recording.sample_count < (uint64_t)THREADS * SAMPLES;
         i = (i + 1) % THREADS) {
        uint32_t bytes;
        struct raw_sample sample;
        const void *record = ring_peek(&samplers[i].ring, &readers[i], &bytes);
        assert_int_equal(readers[i].damage_count, 0);
        if (!record)
            continue;
        assert_true(record_read(record, bytes, &sample));
        stack.count = sample.address_count;
        stack.cut = LOSS_NONE;
        memcpy(stack.addresses, sample.addresses, stack.count * sizeof(uint64_t));
        store_add(&store, i, NULL, &stack, NULL,
                  (struct profile_sample){.periods = sample.periods});
        ring_consume(&samplers[i].ring, &readers[i], bytes);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(samplers[i].thread, NULL);
        assert_int_equal(root_total_ns(&store.profile, i), samplers[i].periods * PERIOD_NS);
    }
    store_deinit(&store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sample_ends_at_its_own_path),
        cmocka_unit_test(totals_stay_exact_at_the_cap),
        cmocka_unit_test(rings_drain_into_the_store_while_they_fill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
