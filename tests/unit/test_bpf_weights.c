/* The weigher and the judge of a hand-over, on simulated threads. */
#include <string.h>

#include "common/base/clock.h"
#include "daemon/engine/bpf/weigher.h"
#include "daemon/engine/shortfall.h"
#include "tests/unit/unit.h"

#define TICK_NS (4 * NS_PER_MS)

/* One thread that runs for `wall_ns`, of which the scheduler charges it `percent`. Returns the
 * time that its samples stand for, and counts those that weigh anything but 1. */
static uint64_t run_steadily(uint64_t period_ns, uint64_t wall_ns, uint64_t percent, int *uneven)
{
    struct weigher weigher = {period_ns, TICK_NS};
    struct balance balance = {0};
    uint64_t periods = 0;
    for (uint64_t now_ns = period_ns / 3; now_ns < wall_ns; now_ns += period_ns) {
        uint32_t weight =
            weigher_weigh(&weigher, &balance, now_ns / TICK_NS * TICK_NS * percent / 100, now_ns);
        periods += weight;
        *uneven += weight != 1;
    }
    return periods * period_ns;
}

static void a_steady_thread_has_even_weights_also_above_the_tick(void **state)
{
    (void)state;
    for (uint64_t period_ns = 100 * NS_PER_US; period_ns < NS_PER_S; period_ns *= 3) {
        int uneven = 0;
        assert_in_range(run_steadily(period_ns, 10 * NS_PER_S, 100, &uneven),
                        10 * NS_PER_S - 3 * period_ns / 2, 10 * NS_PER_S + 3 * period_ns / 2);
        assert_in_range(uneven, 0, 1); /* its time is known only to half a period */
    }
}

static void stolen_time_is_not_counted(void **state)
{
    (void)state;
    for (uint64_t period_ns = 100 * NS_PER_US; period_ns < 20 * NS_PER_MS; period_ns *= 3) {
        int uneven = 0;
        assert_in_range(run_steadily(period_ns, 10 * NS_PER_S, 80, &uneven),
                        8 * NS_PER_S - period_ns - TICK_NS, 8 * NS_PER_S + period_ns + TICK_NS);
    }
}

static void ticks_that_were_missed_go_to_the_next_sample(void **state)
{
    (void)state;
    struct weigher weigher = {TICK_NS, TICK_NS};
    struct balance balance = {0};
    assert_int_equal(weigher_weigh(&weigher, &balance, TICK_NS, TICK_NS), 1);
    assert_int_equal(weigher_weigh(&weigher, &balance, 11 * TICK_NS, 11 * TICK_NS), 10);
}

/* Two kinds of short thread, which a tick meets by chance. */
static void short_threads_add_up_and_keep_their_shares(void **state)
{
    (void)state;
    struct weigher weigher = {TICK_NS, TICK_NS};
    uint64_t seed = 1, periods[2] = {0}, total_ns = 0;
    for (int i = 0; i < 40000; i++) {
        int kind = (int)random_below(&seed, 2);
        uint64_t life_ns = kind ? 1500 * NS_PER_US : 500 * NS_PER_US;
        struct balance balance = {0};
        if (random_below(&seed, TICK_NS) < life_ns)
            periods[kind] += weigher_weigh(&weigher, &balance, 0, total_ns);
        weigher_close(&weigher, &balance, life_ns);
        total_ns += life_ns;
    }
    assert_in_range((periods[0] + periods[1]) * TICK_NS, total_ns - 10 * TICK_NS,
                    total_ns + 10 * TICK_NS);
    assert_in_range(1000 * periods[1] / (periods[0] + periods[1]), 725, 775);
}

struct simulation {
    struct shortfall shortfall;
    struct shortfall_reading reading;
};

/* One core for 10 ms, of which `missed_ns` has no sample. */
static const char *advance(struct simulation *simulation, uint64_t missed_ns)
{
    struct shortfall_reading *reading = &simulation->reading;
    reading->period_ns = TICK_NS;
    reading->time_ns += 10 * NS_PER_MS;
    reading->kernel_ns += 10 * NS_PER_MS;
    reading->sampled_ns += 10 * NS_PER_MS - missed_ns;
    return shortfall_judge(&simulation->shortfall, reading);
}

static void a_pool_of_threads_that_starts_and_ends_is_no_cause(void **state)
{
    (void)state;
    struct simulation simulation = {0};
    for (int i = 0; i < 10000; i++) {
        simulation.reading.live_threads += i < 16;
        if (i >= 9984) {
            simulation.reading.sampled_exits++;
            simulation.reading.brief_ns += 100 * NS_PER_MS;
        }
        assert_null(advance(&simulation, i < 32 ? 10 * NS_PER_MS : 100 * NS_PER_US));
    }
}

static void short_threads_are_a_cause_at_once(void **state)
{
    (void)state;
    struct simulation simulation = {0};
    for (int i = 0; i < 1010; i++)
        assert_null(advance(&simulation, 0));
    const char *cause = NULL;
    for (int i = 0; i < 3; i++) {
        assert_null(cause);
        simulation.reading.brief_ns += 5 * NS_PER_MS;
        cause = advance(&simulation, 5 * NS_PER_MS);
    }
    assert_non_null(strstr(cause ?: "", "too short"));
}

static void any_lasting_loss_is_a_cause_unless_it_is_denied(void **state)
{
    (void)state;
    struct simulation lossy = {.reading.live_threads = 1}, denied = lossy;
    const char *cause = NULL;
    for (int i = 0; i < 40; i++) {
        cause = advance(&lossy, 4 * NS_PER_MS);
        denied.reading.denied_ns += 4 * NS_PER_MS;
        assert_null(advance(&denied, 4 * NS_PER_MS));
    }
    assert_non_null(cause);
}

static void a_wait_with_an_unchanged_figure_is_not_weighed(void **state)
{
    (void)state;
    struct weigher weigher = {.period_ns = 4000000, .tick_ns = 4000000};
    struct balance balance = {0};
    uint32_t periods = weigher_weigh(&weigher, &balance, 4000000, 1000000000);
    periods += weigher_weigh(&weigher, &balance, 4000000, 9000000000);
    assert_in_range(periods, 1, 2);
}

/* On a crowded machine the clock may miss a thread for many periods, which that window tells as
 * unsampled. */
static void no_sample_stands_for_an_earlier_window(void **state)
{
    (void)state;
    uint64_t period_ns = 50 * NS_PER_MS;
    struct weigher weigher = {period_ns, TICK_NS};
    struct balance missed = {0}, exited = {0};
    assert_int_equal(weigher_weigh(&weigher, &missed, period_ns, NS_PER_S), 1);
    weigher_close(&weigher, &exited, 8 * period_ns);
    weigher_forgive(&weigher, &missed, 9 * period_ns);
    assert_int_equal(weigher_weigh(&weigher, &missed, 9 * period_ns, 9 * NS_PER_S), 1);
    assert_int_equal(weigher_weigh(&weigher, &(struct balance){0}, TICK_NS, 9 * NS_PER_S), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_with_an_unchanged_figure_is_not_weighed),
        cmocka_unit_test(a_steady_thread_has_even_weights_also_above_the_tick),
        cmocka_unit_test(no_sample_stands_for_an_earlier_window),
        cmocka_unit_test(stolen_time_is_not_counted),
        cmocka_unit_test(ticks_that_were_missed_go_to_the_next_sample),
        cmocka_unit_test(short_threads_add_up_and_keep_their_shares),
        cmocka_unit_test(a_pool_of_threads_that_starts_and_ends_is_no_cause),
        cmocka_unit_test(short_threads_are_a_cause_at_once),
        cmocka_unit_test(any_lasting_loss_is_a_cause_unless_it_is_denied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
