/* Seeded loads: steady ones of many kinds must give no burst, and a planted one must be found. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/profile/bursts.h"
#include "tests/unit/unit.h"

#define PERIOD_NS UINT64_C(4000000)
#define KINDS 40 /* of requests, each a function with leaves that others share */
#define LEAVES 25
#define RARE KINDS /* the kind that a steady load lacks */

struct load {
    uint32_t threads, periods; /* of each thread */
    double mean_run;           /* samples that a request takes, exponentially distributed */
    uint32_t late_percent;     /* of the samples, which weigh a period more */
    bool in_turn;              /* each thread begins as the last ends */
};

struct scene {
    struct profile profile;
    struct tracks tracks;
    struct bursts bursts;
    uint64_t seed;
};

static void scene_deinit(struct scene *scene)
{
    bursts_deinit(&scene->bursts);
    tracks_deinit(&scene->tracks);
    profile_deinit(&scene->profile);
}

static double uniform(struct scene *scene)
{
    return ((double)(random_next(&scene->seed) >> 11) + 0.5) / 0x1p53;
}

/* Low numbers are the common ones. */
static uint32_t skewed(struct scene *scene, uint32_t count)
{
    return (uint32_t)pow(count + 1, uniform(scene)) - 1;
}

static struct scene scene_of(uint64_t seed, uint32_t threads, uint64_t periods)
{
    struct scene scene = {
        {.recording = {.period_ns = PERIOD_NS, .duration_ns = periods * PERIOD_NS}}, .seed = seed};
    for (uint32_t i = 0; i < threads; i++)
        assert_int_equal(ARRAY_PUSH(&scene.profile.threads, (struct profile_thread){0}), 0);
    for (uint32_t i = 0; i <= RARE + LEAVES + 1; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%u", i);
        assert_int_equal(profile_intern_label(&scene.profile, name, FUNCTION_NAMED), i);
    }
    return scene;
}

static void add_sample(struct scene *scene, uint32_t thread, uint32_t kind, uint64_t end_period,
                       uint32_t periods)
{
    struct profile *profile = &scene->profile;
    uint32_t node = profile_intern_node(profile, thread, PROFILE_NONE, RARE + LEAVES + 1);
    node = profile_intern_node(profile, thread, node, kind);
    node = profile_intern_node(profile, thread, node, RARE + 1 + skewed(scene, LEAVES));
    profile->nodes.items[node].self_ns += periods * PERIOD_NS;
    struct profile_sample sample = {end_period * PERIOD_NS - random_below(&scene->seed, 1000), node,
                                    periods};
    assert_int_equal(ARRAY_PUSH(&profile->samples, sample), 0);
}

static void add_load(struct scene *scene, uint32_t thread, struct load load, uint64_t from,
                     uint64_t to)
{
    uint32_t kind = skewed(scene, KINDS);
    while (from < to) {
        uint32_t periods = 1;
        while (from + periods < to && random_below(&scene->seed, 100) < load.late_percent)
            periods++;
        if (uniform(scene) * load.mean_run < 1)
            kind = skewed(scene, KINDS);
        add_sample(scene, thread, kind, from += periods, periods);
    }
}

static void add_run(struct scene *scene, uint32_t thread, uint32_t kind, uint64_t from, uint64_t to)
{
    while (from < to)
        add_sample(scene, thread, kind, ++from, 1);
}

static size_t find(struct scene *scene)
{
    assert_int_equal(tracks_init(&scene->tracks, &scene->profile, (struct call_tree_options){0}),
                     0);
    assert_int_equal(bursts_init(&scene->bursts, &scene->tracks), 0);
    return scene->bursts.rows.count;
}

/* The number of bursts of RARE that cover those periods, to within one. */
static size_t count_at(const struct scene *scene, uint64_t from, uint64_t to)
{
    size_t count = 0;
    ARRAY_EACH (burst, &scene->bursts.rows)
        count += burst->function == RARE &&
                 fabs((double)burst->window.since_ns / PERIOD_NS - (double)from) <= 1 &&
                 fabs((double)burst->window.until_ns / PERIOD_NS - (double)to) <= 1;
    return count;
}

static void steady_loads_have_no_bursts(void **state)
{
    (void)state;
    static const struct load loads[] = {
        {1, 100, 1},         {1, 2500, 1},
        {1, 2500, 1, 40},    {1, 20000, 1},
        {8, 500, 1},         {1, 2500, 1.3},
        {4, 1000, 1.3},      {1, 2500, 2},
        {1, 20000, 1.7, 20}, {300, 10, 1, .in_turn = true},
    };
    for (const struct load *load = loads; load < loads + LENGTH(loads); load++) {
        for (uint64_t seed = 0; seed < 25; seed++) {
            uint64_t step = load->in_turn ? load->periods : 0;
            AUTO(scene_deinit)
            struct scene scene =
                scene_of(seed, load->threads, load->periods + step * (load->threads - 1));
            for (uint32_t i = 0; i < load->threads; i++)
                add_load(&scene, i, *load, i * step, i * step + load->periods);
            if (find(&scene))
                fail_msg("load %td with seed %ju has a burst", load - loads, (uintmax_t)seed);
        }
    }
}

/* Runs of 10 in a function that has a tenth of the time would be a marvel in independent trials. */
static void the_rhythm_of_a_loop_is_no_burst_but_a_long_turn_is(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 50; seed++) {
        bool planted = seed % 2;
        AUTO(scene_deinit) struct scene scene = scene_of(seed, 1, 0);
        uint64_t at = 0, long_at = 0;
        for (uint32_t turn = 0; turn < 300; turn++) {
            uint32_t kind = (uint32_t[]){0, 1, RARE}[turn % 3];
            double mean = (double[]){60, 30, 10}[turn % 3];
            uint64_t length = (uint64_t)(seed % 4 < 2 ? mean : 1 - mean * log(uniform(&scene)));
            if (planted && turn == 152)
                long_at = at, length = 400;
            add_run(&scene, 0, kind, at, at + length);
            at += length;
        }
        scene.profile.recording.duration_ns = at * PERIOD_NS;
        assert_int_equal(find(&scene), planted);
        if (planted)
            assert_in_range(scene.bursts.rows.items->window.since_ns / PERIOD_NS, long_at - 60,
                            long_at);
    }
}

static void each_of_a_few_stalls_is_found_with_its_time_and_thread(void **state)
{
    (void)state;
    const struct load load = {.mean_run = 1, .late_percent = 20};
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint32_t threads = 1 + seed % 4 * 3, odd = threads / 2, stalls = 1 + seed % 5;
        uint64_t length = 12 + seed, gap = 100 + 5 * seed;
        AUTO(scene_deinit) struct scene scene = scene_of(seed, threads, 2500);
        for (uint32_t thread = 0; thread < threads; thread++) {
            uint64_t at = 0;
            for (uint32_t i = 0; thread == odd && i < stalls; i++, at += gap + length) {
                add_load(&scene, thread, load, at, at + gap);
                add_run(&scene, thread, RARE, at + gap, at + gap + length);
            }
            add_load(&scene, thread, load, at, 2500);
        }
        assert_int_equal(find(&scene), stalls);
        for (uint64_t i = 0; i < stalls; i++) {
            assert_int_equal(count_at(&scene, i * (gap + length) + gap, (i + 1) * (gap + length)),
                             1);
            assert_int_equal(scene.bursts.rows.items[i].thread, odd);
        }
    }
}

static void what_all_threads_do_at_once_is_one_burst(void **state)
{
    (void)state;
    AUTO(scene_deinit) struct scene scene = scene_of(1, 16, 1000);
    for (uint32_t thread = 0; thread < 16; thread++) {
        add_load(&scene, thread, (struct load){.mean_run = 1}, 0, 400);
        add_run(&scene, thread, RARE, 400, 410);
        add_load(&scene, thread, (struct load){.mean_run = 1}, 410, 1000);
    }
    assert_int_equal(find(&scene), 1);
    assert_int_equal(count_at(&scene, 400, 410), 1);
    assert_int_equal(scene.bursts.rows.items->thread_count, 16);
}

static void work_amid_idleness_or_on_a_thread_of_its_own_is_found(void **state)
{
    (void)state;
    for (uint32_t busy = 0; busy < 8; busy++) {
        AUTO(scene_deinit) struct scene scene = scene_of(busy, busy + 1, 2500);
        add_run(&scene, busy, RARE, 1000, 1040);
        for (uint32_t thread = 0; thread < busy; thread++)
            add_load(&scene, thread, (struct load){.mean_run = 1}, 0, 2500);
        assert_int_equal(find(&scene), 1);
        assert_int_equal(count_at(&scene, 1000, 1040), 1);
    }
}

static void a_stall_within_a_phase_is_found_too(void **state)
{
    (void)state;
    AUTO(scene_deinit) struct scene scene = scene_of(1, 1, 2500);
    add_run(&scene, 0, 0, 0, 1500);
    add_run(&scene, 0, 1, 1500, 2000);
    add_run(&scene, 0, RARE, 2000, 2020);
    add_run(&scene, 0, 1, 2020, 2500);
    find(&scene);
    assert_int_equal(count_at(&scene, 2000, 2020), 1);
}

static void one_sample_of_a_long_system_call_is_a_burst(void **state)
{
    (void)state;
    AUTO(scene_deinit) struct scene scene = scene_of(1, 1, 2500);
    add_load(&scene, 0, (struct load){.mean_run = 1}, 0, 1000);
    add_sample(&scene, 0, RARE, 1030, 30);
    add_load(&scene, 0, (struct load){.mean_run = 1}, 1030, 2500);
    assert_int_equal(find(&scene), 1);
    assert_int_equal(count_at(&scene, 1000, 1030), 1);
}

static void a_thread_that_rests_makes_no_burst_of_another(void **state)
{
    (void)state;
    AUTO(scene_deinit) struct scene scene = scene_of(1, 3, 2500);
    add_run(&scene, 0, 0, 0, 2500);
    for (uint32_t thread = 1; thread < 3; thread++)
        add_run(&scene, thread, 1, 0, 2000);
    assert_int_equal(find(&scene), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_loads_have_no_bursts),
        cmocka_unit_test(the_rhythm_of_a_loop_is_no_burst_but_a_long_turn_is),
        cmocka_unit_test(each_of_a_few_stalls_is_found_with_its_time_and_thread),
        cmocka_unit_test(what_all_threads_do_at_once_is_one_burst),
        cmocka_unit_test(work_amid_idleness_or_on_a_thread_of_its_own_is_found),
        cmocka_unit_test(a_stall_within_a_phase_is_found_too),
        cmocka_unit_test(one_sample_of_a_long_system_call_is_a_burst),
        cmocka_unit_test(a_thread_that_rests_makes_no_burst_of_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
