/* A simulated thread, whose true times are known, under looks at random moments. */
#include "common/base/clock.h"
#include "daemon/wall/time_sheet.h"
#include "tests/unit/unit.h"

#define PERIOD_NS (4 * NS_PER_MS)
#define STEP_NS (10 * NS_PER_US)

enum node {
    NODE_WORK,
    NODE_BRIEF,
    NODE_LONG,
    NODE_COUNT
};

struct phase {
    enum profile_state state;
    enum node node;
    uint64_t ns;
};

struct simulation {
    struct time_sheet sheet;
    uint64_t seed, now_ns, next_look_ns, written_ns;
    bool shy;              /* half of the looks at a running thread do not happen */
    uint64_t late_percent; /* of those at a brief wait come only once it is over */
    struct sheet_reading kernel;
    uint64_t true_ns[3][NODE_COUNT], told_ns[3][NODE_COUNT];
};

static void tally(void *context, const struct profile_wait *wait, uint64_t time_ns)
{
    struct simulation *run = context;
    assert_true(wait->time_ns >= run->written_ns && wait->duration_ns <= time_ns);
    run->written_ns = wait->time_ns + wait->duration_ns;
    assert_true(run->written_ns <= run->now_ns);
    run->told_ns[wait->state][wait->node] += time_ns;
}

static void look(struct simulation *run, struct phase phase)
{
    run->kernel.time_ns = run->now_ns;
    if (time_sheet_stands(&run->sheet, &run->kernel) && phase.state != STATE_BLOCKED &&
        run->sheet.looks % 2)
        time_sheet_wake(&run->sheet); /* which is not always asked */
    if (time_sheet_stands(&run->sheet, &run->kernel))
        time_sheet_hold(&run->sheet, run->now_ns);
    else
        time_sheet_advance(&run->sheet, run->kernel,
                           phase.state == STATE_BLOCKED ? SEEN_BLOCKED : SEEN_RUNNING,
                           (struct sheet_place){phase.node});
    if (time_sheet_is_full(&run->sheet))
        time_sheet_flush(&run->sheet, tally, run);
}

/* As in the kernel, CPU time shows at ticks and switches, and delay only once it is over. */
static void live(struct simulation *run, struct phase phase)
{
    uint64_t cpu_ns = run->kernel.cpu_ns;
    bool running = phase.state == STATE_RUNNING;
    run->kernel.arrivals += running;
    for (uint64_t ns = STEP_NS; ns <= phase.ns; ns += STEP_NS) {
        run->now_ns += STEP_NS;
        if (running && run->now_ns % PERIOD_NS == 0) {
            run->kernel.cpu_ns = cpu_ns + ns;
            time_sheet_sample(&run->sheet, run->now_ns, (struct sheet_place){NODE_WORK});
        }
        if (run->now_ns < run->next_look_ns)
            continue;
        if (phase.state == STATE_BLOCKED && phase.node == NODE_BRIEF &&
            random_below(&run->seed, 100) < run->late_percent) {
            run->next_look_ns = run->now_ns + phase.ns - ns + STEP_NS;
            continue;
        }
        run->next_look_ns = run->now_ns + PERIOD_NS / 2 + random_below(&run->seed, PERIOD_NS);
        if (!(run->shy && running && random_below(&run->seed, 2)))
            look(run, phase);
    }
    run->kernel.cpu_ns = cpu_ns + running * phase.ns;
    run->kernel.delay_ns += phase.state == STATE_RUNNABLE ? phase.ns : 0;
    run->true_ns[phase.state][phase.node] += phase.ns;
}

static void simulate(struct simulation *run, const struct phase *cycle, size_t count)
{
    time_sheet_init(&run->sheet, PERIOD_NS, run->kernel);
    while (run->now_ns < 60 * NS_PER_S)
        for (size_t i = 0; i < count; i++)
            live(run, cycle[i]);
    time_sheet_preview(&run->sheet, run->now_ns, tally, run);
    time_sheet_deinit(&run->sheet);
}

static void assert_near(uint64_t told_ns, uint64_t true_ns, double tolerance)
{
    assert_in_range(told_ns, (uint64_t)((double)true_ns * (1 - tolerance)),
                    (uint64_t)((double)true_ns * (1 + tolerance)));
}

static uint64_t sum(const uint64_t *by_node)
{
    return by_node[NODE_WORK] + by_node[NODE_BRIEF] + by_node[NODE_LONG];
}

/* Giving each wait that is seen all the blocked time since the last one would halve the brief. */
static void a_rare_brief_wait_gets_its_share_beside_a_long_one(void **state)
{
    (void)state;
    static const struct phase cycle[] = {{STATE_RUNNING, NODE_WORK, 10 * NS_PER_MS},
                                         {STATE_BLOCKED, NODE_BRIEF, 400 * NS_PER_US},
                                         {STATE_RUNNING, NODE_WORK, 9 * NS_PER_MS},
                                         {STATE_BLOCKED, NODE_LONG, 20 * NS_PER_MS}};
    uint64_t told_ns = 0, true_ns = 0;
    for (uint64_t seed = 0; seed < 8; seed++) {
        struct simulation run = {.seed = seed};
        simulate(&run, cycle, LENGTH(cycle));
        assert_near(sum(run.told_ns[STATE_BLOCKED]), sum(run.true_ns[STATE_BLOCKED]), 0.001);
        told_ns += run.told_ns[STATE_BLOCKED][NODE_BRIEF];
        true_ns += run.true_ns[STATE_BLOCKED][NODE_BRIEF];
    }
    assert_near(told_ns, true_ns, 0.13); /* 4.5 sigmas of 1,200 sightings */
}

static void totals_do_not_depend_on_when_looks_happen(void **state)
{
    (void)state;
    static const struct phase cycle[] = {{STATE_RUNNING, NODE_WORK, 300 * NS_PER_US},
                                         {STATE_BLOCKED, NODE_BRIEF, 500 * NS_PER_US},
                                         {STATE_RUNNABLE, NODE_BRIEF, 210 * NS_PER_US}};
    struct simulation run = {.shy = true};
    simulate(&run, cycle, LENGTH(cycle));
    assert_near(run.told_ns[STATE_BLOCKED][NODE_BRIEF], run.true_ns[STATE_BLOCKED][NODE_BRIEF],
                0.001);
    assert_near(sum(run.told_ns[STATE_RUNNABLE]), sum(run.true_ns[STATE_RUNNABLE]), 0.001);
}

static void brief_waits_that_looks_tend_to_miss_keep_their_time(void **state)
{
    (void)state;
    struct phase cycle[201] = {{STATE_BLOCKED, NODE_LONG, 10 * NS_PER_MS}};
    for (size_t i = 1; i < LENGTH(cycle); i += 2) {
        cycle[i] = (struct phase){STATE_RUNNING, NODE_WORK, 30 * NS_PER_US};
        cycle[i + 1] = (struct phase){STATE_BLOCKED, NODE_BRIEF, 100 * NS_PER_US};
    }
    cycle[LENGTH(cycle) - 1].ns = 0;
    for (uint64_t percent = 50; percent <= 90; percent += 40) {
        struct simulation run = {.late_percent = percent};
        simulate(&run, cycle, LENGTH(cycle));
        const uint64_t *told_ns = run.told_ns[STATE_BLOCKED], *true_ns = run.true_ns[STATE_BLOCKED];
        /* Each end of a long wait is off by a part of the time between two looks, which makes 2 ms
         * in 10. So this is 5 sigmas of 2,600 waits; the brief ones get the rest. */
        for (enum node node = NODE_BRIEF; node < NODE_COUNT; node++)
            assert_near(told_ns[node], true_ns[node], 0.02);
    }
}

static void delay_goes_to_the_wait_that_it_ends_or_the_work_that_it_breaks(void **state)
{
    (void)state;
    static const struct phase cycle[] = {{STATE_RUNNING, NODE_WORK, 10 * NS_PER_MS},
                                         {STATE_RUNNABLE, NODE_WORK, 7 * NS_PER_MS},
                                         {STATE_RUNNING, NODE_WORK, 10 * NS_PER_MS},
                                         {STATE_BLOCKED, NODE_LONG, 30 * NS_PER_MS},
                                         {STATE_RUNNABLE, NODE_LONG, 20 * NS_PER_MS}};
    struct simulation run = {0};
    simulate(&run, cycle, LENGTH(cycle));
    assert_near(run.told_ns[STATE_BLOCKED][NODE_LONG], run.true_ns[STATE_BLOCKED][NODE_LONG], 0.01);
    for (enum node node = 0; node < NODE_COUNT; node++)
        assert_near(run.told_ns[STATE_RUNNABLE][node], run.true_ns[STATE_RUNNABLE][node], 0.03);
}

static void time_that_a_hypervisor_takes_is_not_blocked(void **state)
{
    (void)state;
    struct simulation run = {.now_ns = NS_PER_S};
    time_sheet_init(&run.sheet, PERIOD_NS, run.kernel);
    time_sheet_advance(&run.sheet, (struct sheet_reading){NS_PER_S, 700 * NS_PER_MS}, SEEN_RUNNING,
                       (struct sheet_place){PROFILE_NONE});
    time_sheet_sample(&run.sheet, NS_PER_S, (struct sheet_place){NODE_WORK});
    time_sheet_never_blocked(&run.sheet);
    time_sheet_flush(&run.sheet, tally, &run);
    time_sheet_deinit(&run.sheet);
    assert_near(run.told_ns[STATE_RUNNABLE][NODE_WORK], 300 * NS_PER_MS, 0.02);
    assert_int_equal(sum(run.told_ns[STATE_BLOCKED]), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rare_brief_wait_gets_its_share_beside_a_long_one),
        cmocka_unit_test(totals_do_not_depend_on_when_looks_happen),
        cmocka_unit_test(brief_waits_that_looks_tend_to_miss_keep_their_time),
        cmocka_unit_test(delay_goes_to_the_wait_that_it_ends_or_the_work_that_it_breaks),
        cmocka_unit_test(time_that_a_hypervisor_takes_is_not_blocked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
