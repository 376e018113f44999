#include <math.h>

#include "common/abi/heap_interval.h"
#include "daemon/heap/tally.h"
#include "tests/unit/unit.h"

enum {
    MEAN = 512 << 10,
    DRAWS = 200000,
    NODES = 5,
    STEPS = 20000,
};

static void assert_near(double value, double expected, double deviation)
{
    if (fabs(value - expected) > 4.5 * deviation)
        fail_msg("%g is not %g, give or take %g", value, expected, deviation);
}

static void distances_are_exponential_and_never_zero(void **state)
{
    (void)state;
    static const double multiples[] = {1e-4, 0.01, 0.5, 1, 3, 8};
    for (size_t i = 0; i < LENGTH(multiples); i++) {
        double below = 0, chance = -expm1(-multiples[i]);
        for (uint64_t seed = 0; seed < DRAWS; seed++)
            below += (double)heap_interval_draw(i * DRAWS + seed, MEAN) <= multiples[i] * MEAN;
        assert_near(below, chance * DRAWS, sqrt(DRAWS * chance * (1 - chance)));
    }
    for (uint64_t seed = 0; seed < 1000; seed++) {
        assert_int_equal(heap_interval_draw(seed, 0), 1);
        assert_in_range(heap_interval_draw(seed, 1), 1, 46);
    }
}

struct fixture {
    struct store store;
    struct tally tally;
    struct profile copy;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    fixture->tally.store = &fixture->store;
    return store_init(&fixture->store, 1 << 20);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    profile_deinit(&fixture->copy);
    tally_deinit(&fixture->tally);
    store_deinit(&fixture->store);
    free(fixture);
    return 0;
}

static const struct profile *take_copy(struct fixture *fixture)
{
    profile_deinit(&fixture->copy);
    fixture->copy = (struct profile){0};
    assert_int_equal(tally_copy(&fixture->tally, true, &fixture->copy), 0);
    return &fixture->copy;
}

static void add_exactly(struct tally *tally, uint64_t key, uint64_t bytes, uint32_t node)
{
    assert_true(tally_add(tally, key, 0, 1, bytes, 1));
    tally_place(tally, key, node);
}

/* Tiny blocks between huge ones, and a mean that keeps changing. */
static void every_size_is_estimated_without_bias(void **state)
{
    struct fixture *fixture = *state;
    static const uint64_t sizes[NODES] = {8, 700, 4096, 20000, 1 << 24};
    static const uint64_t rounds = 100000, widest = 16384;
    uint64_t seed = 1, mean = 4096, left = heap_interval_draw(0, mean);
    for (uint64_t i = 0; i < rounds * NODES; i++) {
        if (sizes[i % NODES] < left) {
            left -= sizes[i % NODES];
            continue;
        }
        assert_true(tally_add(&fixture->tally, i, 0, 0, sizes[i % NODES], mean));
        tally_place(&fixture->tally, i, i % NODES);
        mean = widest >> random_below(&seed, 4);
        left = heap_interval_draw(i + 1, mean);
    }
    assert_int_equal(take_copy(fixture)->heap_sites.count, NODES);
    ARRAY_EACH (site, &fixture->copy.heap_sites) {
        double size = (double)sizes[site->node], chance = -expm1(-size / (double)widest);
        double deviation = sqrt((double)rounds * (1 - chance) / chance);
        assert_near((double)site->live_count, (double)rounds, deviation);
        assert_near((double)site->allocated_bytes, (double)rounds * size, deviation * size);
    }
}

static void stacks_and_frees_may_come_in_either_order(void **state)
{
    struct fixture *fixture = *state;
    static struct {
        bool added, placed, freed;
    } blocks[STEPS / 4];
    uint64_t seed = 2, allocated[NODES] = {0}, live[NODES] = {0}, freed_count = 0;
    for (uint64_t step = 0; step < STEPS; step++) {
        uint64_t key = random_below(&seed, LENGTH(blocks));
        if (!blocks[key].added) {
            assert_false(tally_free(&fixture->tally, key, step, false));
            assert_true(blocks[key].added = tally_add(&fixture->tally, key, 0, step, 100 + key, 1));
        } else if (!blocks[key].placed && random_below(&seed, 2)) {
            assert_false(tally_add(&fixture->tally, key, 0, step, 1, 1));
            tally_place(&fixture->tally, key, key % NODES);
            blocks[key].placed = true;
        } else {
            tally_free(&fixture->tally, key, step, false);
            blocks[key].freed = true;
        }
    }
    for (uint64_t key = 0; key < LENGTH(blocks); key++) {
        allocated[key % NODES] += blocks[key].placed ? 100 + key : 0;
        live[key % NODES] += blocks[key].placed && !blocks[key].freed ? 100 + key : 0;
        freed_count += blocks[key].placed && blocks[key].freed;
    }
    assert_int_equal(take_copy(fixture)->heap_sites.count, NODES);
    ARRAY_EACH (site, &fixture->copy.heap_sites) {
        assert_int_equal(site->allocated_bytes, allocated[site->node]);
        assert_int_equal(site->live_bytes, live[site->node]);
    }
    assert_int_equal(fixture->store.profile.allocations.count, freed_count);
}

static void doubt_falls_on_a_stack_or_on_a_process(void **state)
{
    struct fixture *fixture = *state;
    struct tally *tally = &fixture->tally;
    add_exactly(tally, tally_key(1, 1), 100, 0);
    add_exactly(tally, tally_key(1, 2), 200, 0);
    add_exactly(tally, tally_key(1, 3), 400, 1);
    add_exactly(tally, tally_key(2, 1), 800, 2);
    assert_int_equal(take_copy(fixture)->recording.heap_doubtful_bytes, 0);
    tally_free(tally, tally_key(1, 1), 5, true);
    assert_int_equal(take_copy(fixture)->recording.heap_doubtful_bytes, 200);
    tally_doubt_all(tally, 2);
    assert_int_equal(take_copy(fixture)->recording.heap_doubtful_bytes, 1000);
    tally_free_all(tally, 1, 6);
    assert_int_equal(take_copy(fixture)->recording.heap_doubtful_bytes, 800);
    assert_int_equal(fixture->copy.allocations.count, 1);
}

static void what_exited_processes_leave_levels_off_and_adds_up(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t owner = 1; owner <= 100; owner++) {
        for (uint64_t serial = 0; serial < 1000; serial++)
            add_exactly(&fixture->tally, tally_key(owner, serial), 100, serial % NODES);
        tally_leave_behind(&fixture->tally, owner);
    }
    assert_in_range(take_copy(fixture)->allocations.count, NODES, 20000);
    ARRAY_EACH (site, &fixture->copy.heap_sites) {
        assert_int_equal(site->live_count, 100 * 1000 / NODES);
        assert_int_equal(site->live_bytes, site->live_count * 100);
    }
    ARRAY_EACH (allocation, &fixture->copy.allocations) /* what was exact has no margin */
        assert_true(profile_allocation_variance(allocation) == 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(distances_are_exponential_and_never_zero),
        TEST(every_size_is_estimated_without_bias),
        TEST(stacks_and_frees_may_come_in_either_order),
        TEST(doubt_falls_on_a_stack_or_on_a_process),
        TEST(what_exited_processes_leave_levels_off_and_adds_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
