/* Windows on the disk, and ranges over them, against sums taken from the samples themselves. */
#include <ftw.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/history/range.h"
#include "common/profile/ledger.h"
#include "daemon/service/archive.h"
#include "tests/unit/unit.h"

#define START_NS (1700000000 * NS_PER_S)
#define WINDOW_NS (10 * NS_PER_S)
#define PERIOD_NS (10 * NS_PER_MS)
#define UNSAMPLED_NS (100 * NS_PER_MS)

enum {
    WINDOWS = 40, /* enough for the reader's second thread */
    SAMPLES = 50,
};

struct fixture {
    char directory[32];
    struct archive *archive;
    uint64_t seed, times[WINDOWS * SAMPLES];
    size_t time_count;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    snprintf(fixture->directory, sizeof fixture->directory, "/tmp/profd-history-XXXXXX");
    return !mkdtemp(fixture->directory) ||
           archive_open(fixture->directory, &fixture->archive, NULL);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    AUTO_FREE struct fixture *fixture = *state;
    archive_close(fixture->archive);
    return nftw(fixture->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static uint32_t add_root(struct profile *profile, const char *name, enum profile_function_kind kind)
{
    return profile_intern_node(profile, 0, PROFILE_NONE, profile_intern_label(profile, name, kind));
}

static struct profile make_window(struct fixture *fixture, const char *service, pid_t pid,
                                  uint64_t start_ns)
{
    struct profile profile = {.recording = {.start_unix_ns = start_ns,
                                            .duration_ns = WINDOW_NS,
                                            .period_ns = PERIOD_NS,
                                            .sample_count = SAMPLES}};
    profile.recording.title = string_pool_intern(&profile.strings, service);
    struct profile_thread thread = {.tid = pid, .kernel_ns = SAMPLES * PERIOD_NS + UNSAMPLED_NS};
    assert_false(ARRAY_PUSH(&profile.processes, (struct profile_process){pid}));
    assert_false(ARRAY_PUSH(&profile.threads, thread));
    assert_false(ARRAY_PUSH(&profile.losses, (struct profile_loss){.time_ns = UNSAMPLED_NS}));
    uint32_t node = add_root(&profile, PROFILE_UNSAMPLED, FUNCTION_SYNTHETIC);
    profile.nodes.items[node].self_ns = UNSAMPLED_NS;
    for (int i = 0; i < SAMPLES; i++) {
        node = add_root(&profile, i % 3 ? "one" : "other", FUNCTION_NAMED);
        struct profile_sample sample = {random_below(&fixture->seed, WINDOW_NS), node, 1};
        profile.nodes.items[node].self_ns += PERIOD_NS;
        assert_false(ARRAY_PUSH(&profile.samples, sample));
        fixture->times[fixture->time_count++] = start_ns + sample.time_ns;
    }
    profile_sum_totals(&profile);
    return profile;
}

static void save(struct fixture *fixture, struct profile profile)
{
    assert_false(archive_save(fixture->archive, profile_text(&profile, profile.recording.title),
                              &profile, NULL));
    profile_deinit(&profile);
}

static struct profile read_range(const struct fixture *fixture, uint64_t since_ns,
                                 uint64_t until_ns, open_windows *open)
{
    struct history_range range = {fixture->directory, NULL, since_ns, until_ns, until_ns};
    struct profile profile;
    assert_false(
        history_read(&range, open ?: &(open_windows){0}, &profile, NULL, &(struct error){""}));
    return profile;
}

static void test_any_range_has_just_its_samples_and_its_share_of_the_rest(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t i = 0; i < WINDOWS; i++)
        save(fixture, make_window(fixture, "a", 7, START_NS + i * WINDOW_NS));
    for (int round = 0; round < 40; round++) {
        uint64_t since_ns = fixture->times[random_below(&fixture->seed, fixture->time_count)];
        uint64_t rest_ns = START_NS + WINDOWS * WINDOW_NS - since_ns;
        uint64_t length_ns =
            1 + random_below(&fixture->seed, round % 2 ? rest_ns : rest_ns / 50 + 1);
        size_t count = 0;
        for (size_t i = 0; i < fixture->time_count; i++)
            count += fixture->times[i] - since_ns < length_ns;
        AUTO(profile_deinit)
        struct profile profile = read_range(fixture, since_ns, since_ns + length_ns, NULL);
        assert_int_equal(profile.recording.start_unix_ns, since_ns);
        assert_int_equal(profile.recording.duration_ns, length_ns);
        assert_int_equal(profile.recording.sample_count, count);
        assert_int_equal(ledger_sampled_ns(&profile), count * PERIOD_NS);
        uint64_t all_ns = count * PERIOD_NS + length_ns / (WINDOW_NS / UNSAMPLED_NS);
        assert_in_range(profile_weight(&profile), all_ns - 2, all_ns + 2);
        assert_int_equal(profile.threads.items[0].kernel_ns, profile_weight(&profile));
        assert_int_equal(profile.notes.count, 0);
    }
}

static void test_an_open_window_counts_unless_it_has_closed_since(void **state)
{
    struct fixture *fixture = *state;
    AUTO(open_windows_deinit) open_windows open = {0};
    save(fixture, make_window(fixture, "a", 7, START_NS));
    assert_false(ARRAY_PUSH(&open, make_window(fixture, "a", 7, START_NS)));
    assert_false(ARRAY_PUSH(&open, make_window(fixture, "b", 8, START_NS)));
    AUTO(profile_deinit)
    struct profile profile = read_range(fixture, 0, START_NS + WINDOW_NS, &open);
    assert_int_equal(profile.recording.sample_count, 2 * SAMPLES);
}

static void test_a_process_of_two_services_counts_once(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t i = 0; i < 3; i++) {
        save(fixture, make_window(fixture, "a", 7, START_NS + i * WINDOW_NS));
        save(fixture, make_window(fixture, "b", 7, START_NS + (i + 1) * WINDOW_NS + NS_PER_US));
    }
    AUTO(profile_deinit)
    struct profile profile = read_range(fixture, 0, START_NS + 5 * WINDOW_NS, NULL);
    assert_int_equal(ledger_sampled_ns(&profile), PERIOD_NS * SAMPLES * 4);
}

static void test_so_it_does_when_its_end_closes_one_window_early(void **state)
{
    struct fixture *fixture = *state;
    save(fixture, make_window(fixture, "a", 7, START_NS));
    struct profile longer = make_window(fixture, "b", 7, START_NS + NS_PER_US);
    longer.recording.duration_ns = 6 * WINDOW_NS;
    longer.threads.items[0].exit_ns = WINDOW_NS;
    save(fixture, longer);
    AUTO(profile_deinit)
    struct profile profile = read_range(fixture, 0, START_NS + 7 * WINDOW_NS, NULL);
    assert_int_equal(ledger_sampled_ns(&profile), PERIOD_NS * SAMPLES);
}

static void test_an_allocation_keeps_its_age_over_windows(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t i = 0; i < 3; i++) {
        struct profile window = make_window(fixture, "a", 7, START_NS + i * WINDOW_NS);
        struct profile_allocation allocation = {i ? 0 : NS_PER_S,
                                                i == 2 ? 5 * NS_PER_S : 0,
                                                64,
                                                64,
                                                1,
                                                i ? i * WINDOW_NS - NS_PER_S : 0};
        struct profile_heap_site site = {1, i ? 0 : 64, !i, i < 2 ? 64 : 0, i < 2};
        assert_false(ARRAY_PUSH(&window.allocations, allocation) ||
                     ARRAY_PUSH(&window.heap_sites, site));
        save(fixture, window);
    }
    static const struct {
        uint64_t since_s, until_s, allocated, live, age_s, time_s;
    } cases[] = {
        {0, 20, 64, 64, 0, 1}, {0, 30, 64, 0, 0, 1}, {3, 24, 0, 64, 2, 0}, {12, 26, 0, 0, 11, 0}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO(profile_deinit)
        struct profile profile = read_range(fixture, START_NS + cases[i].since_s * NS_PER_S,
                                            START_NS + cases[i].until_s * NS_PER_S, NULL);
        assert_true(profile.allocations.count == 1 && profile.heap_sites.count == 1);
        assert_int_equal(profile.heap_sites.items[0].allocated_bytes, cases[i].allocated);
        assert_int_equal(profile.heap_sites.items[0].live_bytes, cases[i].live);
        assert_int_equal(profile.allocations.items[0].age_ns, cases[i].age_s * NS_PER_S);
        assert_int_equal(profile.allocations.items[0].time_ns, cases[i].time_s * NS_PER_S);
    }
}

static void test_retention_goes_by_the_order_of_writing_when_the_clock_runs_back(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t i = 0; i < 5; i++)
        save(fixture, make_window(fixture, "a", 7, START_NS - i * WINDOW_NS));
    struct history_settings limits = {.max_age_ns = 3600 * NS_PER_S,
                                      .max_bytes = archive_bytes(fixture->archive) - 1};
    assert_false(archive_prune(fixture->archive, &limits, NULL));
    AUTO(windows_deinit) struct windows windows = {0};
    assert_false(windows_scan(&windows, fixture->directory, NULL, false, NULL));
    assert_int_equal(windows.list.count, 4);
    ARRAY_EACH (window, &windows.list)
        assert_int_equal(window->start_unix_ns, START_NS - (window->sequence - 1) * WINDOW_NS);
    windows_sort_by_time(&windows);
    assert_int_equal(windows.list.items[3].sequence, 2);

    /* A new daemon has only their names to go by. */
    archive_close(TAKE(fixture->archive));
    assert_false(archive_open(fixture->directory, &fixture->archive, NULL));
    assert_false(archive_prune(fixture->archive, &limits, NULL));
    assert_int_equal(archive_bytes(fixture->archive), 0);
}

static void test_room_that_was_made_by_hand_costs_no_other_window(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t i = 0; i < 6; i++)
        save(fixture, make_window(fixture, i < 3 ? "old" : "noisy", 7, START_NS + i * WINDOW_NS));
    struct history_settings limits = {.max_age_ns = 3600 * NS_PER_S,
                                      .max_bytes = archive_bytes(fixture->archive)};
    assert_false(archive_prune(fixture->archive, &limits, NULL));
    char noisy[64];
    snprintf(noisy, sizeof noisy, "%s/noisy", fixture->directory);
    assert_false(nftw(noisy, remove_entry, 4, FTW_DEPTH | FTW_PHYS));
    save(fixture, make_window(fixture, "old", 7, START_NS + 6 * WINDOW_NS));
    assert_false(archive_prune(fixture->archive, &limits, NULL));
    AUTO(windows_deinit) struct windows windows = {0};
    assert_false(windows_scan(&windows, fixture->directory, NULL, true, NULL));
    assert_int_equal(windows.list.count, 4);
    assert_int_equal(archive_bytes(fixture->archive), 4 * windows.list.items[0].bytes);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_any_range_has_just_its_samples_and_its_share_of_the_rest),
        TEST(test_an_open_window_counts_unless_it_has_closed_since),
        TEST(test_a_process_of_two_services_counts_once),
        TEST(test_so_it_does_when_its_end_closes_one_window_early),
        TEST(test_an_allocation_keeps_its_age_over_windows),
        TEST(test_retention_goes_by_the_order_of_writing_when_the_clock_runs_back),
        TEST(test_room_that_was_made_by_hand_costs_no_other_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
