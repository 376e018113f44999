/* This process plays both parts: it makes the calls of profd.h, and reads its own seat. */
#include "include/profd.h"

#include <stdio.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "daemon/markers/speaker.h"
#include "tests/unit/unit.h"

#define MS NS_PER_MS

static struct store store;
static struct books books;
static struct intake intake;
static struct process_context processes;
static struct roster roster;
static struct speaker_context context;
static struct speaker *speaker;
static struct profile *const profile = &store.profile;

static int prepare(void **state)
{
    (void)state;
    processes = (struct process_context){access_self(), NULL, &books, &profile->strings};
    context = (struct speaker_context){{&intake}, {&intake}, &processes, .roster = &roster};
    assert_int_equal(store_init(&store, 1 << 20), 0);
    assert_int_equal(intake_init(&intake, &store, &books, clock_now_ns()), 0);
    assert_int_equal(module_cache_create(&processes.modules), 0);
    books_add_process(&books, getpid(), 0);
    speaker = speaker_create(&context, getpid(), speaker_detect(&context, getpid()));
    assert_false(profd_attached());
    return 0;
}

static void admit(void)
{
    struct arrival arrival;
    assert_true(hall_admit(context.hall, &arrival));
    speaker_seat(speaker, &arrival);
    close(arrival.fd);
}

static int attach(void **state)
{
    prepare(state);
    speaker_look(speaker, clock_now_ns());
    assert_true(profd_attached());
    profd_idle();
    admit();
    return 0;
}

static int detach(void **state)
{
    (void)state;
    offer_withdraw(speaker);
    assert_false(profd_attached());
    speaker_destroy(speaker);
    hall_destroy(context.hall);
    journal_deinit(&context.journal);
    live_walker_deinit(&context.walker);
    intake_deinit(&intake);
    store_deinit(&store);
    books_deinit(&books);
    module_cache_destroy(processes.modules);
    return 0;
}

static uint64_t count_of(int trouble)
{
    return context.journal.troubles[trouble];
}

/* Names of every length, and reads at random, take the ring through many laps. */
static void every_marker_is_kept_or_counted(void **state)
{
    (void)state;
    char name[PROFD_ABI_TEXT_BYTES + 1];
    uint64_t seed = 1, made = 0;
    for (int round = 0; round < 40; round++) {
        uint64_t until_ns = 0, count = random_below(&seed, round % 4 ? 3000 : 60000);
        for (uint64_t i = 0; i < count; i++, made++) {
            snprintf(name, sizeof name, "%*s", (int)random_below(&seed, sizeof name), "");
            profd_mark(name);
            until_ns = random_below(&seed, i + 1) ? until_ns : clock_now_ns();
        }
        speaker_read(speaker, round % 3 ? until_ns : clock_now_ns());
    }
    speaker_read(speaker, clock_now_ns());
    assert_true(count_of(PROFD_ABI_FULL) > 0);
    assert_int_equal(count_of(TROUBLE_DAMAGE), 0);
    assert_int_equal(profile->markers.count + count_of(PROFD_ABI_FULL) + count_of(TROUBLE_FLOOD),
                     made);
    for (size_t i = 1; i < profile->markers.count; i++)
        assert_true(profile->markers.items[i - 1].time_ns <= profile->markers.items[i].time_ns);
}

static void fill_ring(bool with_labels)
{
    for (size_t i = 0; i < PROFD_ABI_RING_BYTES / 128; i++) {
        char filler[PROFD_ABI_TEXT_BYTES] = "";
        profd_mark(memset(filler, '-', sizeof filler - 1));
        if (with_labels) {
            profd_label_push("z", filler + 8);
            profd_label_pop();
        }
    }
}

static void an_interval_ends_in_a_full_ring(void **state)
{
    (void)state;
    profd_begin("kept");
    fill_ring(true);
    for (int i = 0; i < 40; i++)
        profd_begin("a name that is long enough for some of these to find no room");
    for (int i = 0; i < 41; i++)
        profd_end();
    speaker_read(speaker, clock_now_ns());
    const struct profile_marker *last = &profile->markers.items[profile->markers.count - 1];
    assert_string_equal(profile_text(profile, last->name), "kept");
    assert_int_equal(last->kind, MARKER_INTERVAL);
    assert_int_equal(count_of(PROFD_ABI_STRAY_END), 0);
}

enum {
    KEYS = 3
};

/* A digit for each key: its value, or 0. */
static unsigned digits_of(uint32_t set)
{
    unsigned digits = 0;
    for (; set; set = profile->labels.items[set - 1].rest) {
        const struct profile_label *label = &profile->labels.items[set - 1];
        digits |= (*profile_text(profile, label->value) & 15U)
                  << 4 * ((*profile_text(profile, label->key) - 'a') & 7);
    }
    return digits;
}

static void labels_are_those_of_each_instant(void **state)
{
    (void)state;
    struct {
        uint64_t time_ns;
        unsigned digits;
    } instants[200];
    unsigned stack[PROFD_ABI_LABELS + 1] = {0}, depth = 0;
    uint64_t seed = 2, lacking = 0;
    for (int round = 0; round < 30; round++) {
        bool floods = round % 10 == 5;
        for (size_t i = 0; i < LENGTH(instants); i++) {
            if (round % 5 == 0 && i == LENGTH(instants) / 2)
                fill_ring(floods); /* markers alone cost no labels */
            unsigned key = random_below(&seed, KEYS), value = 1 + random_below(&seed, 9);
            if (depth == PROFD_ABI_LABELS - 1 || (depth && random_below(&seed, 2))) {
                profd_label_pop();
                depth--;
            } else {
                profd_label_push((char[]){(char)('a' + key), 0}, (char[]){(char)('0' + value), 0});
                stack[depth + 1] = (stack[depth] & ~(15U << 4 * key)) | value << 4 * key;
                depth++;
            }
            instants[i].time_ns = clock_now_ns();
            instants[i].digits = stack[depth];
            while (clock_now_ns() == instants[i].time_ns)
                continue;
        }
        assert_int_equal(digits_of(speaker_present_labels(speaker, gettid())), stack[depth]);
        for (size_t i = 0; i < LENGTH(instants); i++) {
            bool lost = floods && i >= LENGTH(instants) / 2;
            assert_int_equal(digits_of(speaker_labels(speaker, gettid(), instants[i].time_ns)),
                             lost ? 0 : instants[i].digits);
            lacking += lost;
        }
        if (round == 15) { /* they are found again without another call, too */
            speaker_look(speaker, clock_now_ns());
            assert_int_equal(digits_of(speaker_labels(speaker, gettid(), clock_now_ns())),
                             stack[depth]);
        }
    }
    assert_int_equal(count_of(TROUBLE_UNLABELLED), lacking);
    while (depth--)
        profd_label_pop();
}

static unsigned present_digits(void)
{
    return digits_of(speaker_labels(speaker, gettid(), clock_now_ns()));
}

static void labels_that_cannot_be_told_are_never_wrong(void **state)
{
    (void)state;
    profd_label_push("a", "1");
    profd_abi_state_1->live->joining = 1; /* as by another thread, which then loses its CPU */
    speaker_look(speaker, clock_now_ns());
    uint64_t sampled_ns = clock_now_ns();
    speaker->wants_records = true;
    speaker_look(speaker, clock_now_ns());
    assert_int_equal(digits_of(speaker_labels(speaker, gettid(), sampled_ns)), 1);

    profd_label_push("a", "2");
    assert_int_equal(present_digits(), 0);
    assert_int_equal(count_of(TROUBLE_UNLABELLED), 1);
    speaker_look(speaker, clock_now_ns());
    assert_int_equal(present_digits(), 2);

    profd_abi_state_1->live->joining = 0;
    profd_label_pop();
    admit();
    assert_int_equal(present_digits(), 1);
    profd_label_pop();
}

/* Programs that are built already depend on it. */
static void the_layout_is_that_of_its_version(void **state)
{
    (void)state;
    assert_int_equal(PROFD_ABI_VERSION, 1);
    assert_int_equal(offsetof(struct profd_abi_thread, begun), 72);
    assert_int_equal(sizeof(struct profd_abi_thread), 2408);
    assert_int_equal(sizeof(struct profd_abi_process), 1480);
    assert_int_equal(offsetof(struct profd_abi_seat, maps), 112);
    assert_int_equal(offsetof(struct profd_abi_ring, data), 192);
}

static void calls_turn_off_when_the_lease_is_over(void **state)
{
    (void)state;
    speaker->channel.seat->lease_ns = clock_now_ns() - 1;
    profd_mark("unheard");
    assert_false(profd_attached());
    speaker_read(speaker, clock_now_ns());
    assert_int_equal(profile->markers.count, 0);
}

static void the_longest_stalls_outlast_the_ring(void **state)
{
    (void)state;
    uint32_t account = journal_account(&context.journal, 0, gettid(), 0);
    for (uint64_t i = 0; i < 100; i++)
        journal_stall(&context.journal,
                      (struct profile_marker){intake.start_ns + i, 1 + i * 37 % 100, account});
    assert_int_equal(profile->markers.count, 100 - JOURNAL_STALLS);
    const struct thread_facts *facts = journal_thread(&context.journal, account);
    assert_int_equal(facts->stalls.count, JOURNAL_STALLS);
    ARRAY_EACH (stall, &facts->stalls)
        assert_true(stall->duration_ns > 100 - JOURNAL_STALLS);
}

static void a_wait_is_no_stall_unless_the_loop_says_so(void **state)
{
    (void)state;
    struct stalls stalls = {0};
    struct profile_marker stall;
    stalls_see(&stalls, (struct stall_sighting){2 * MS, 4 * MS, 1});
    stalls_see(&stalls, (struct stall_sighting){999 * MS, 4 * MS, 1});
    assert_false(stalls_judge(&stalls, &(struct gap){0, 1000 * MS, true}, &stall));
    assert_true(stalls_judge(&stalls, &(struct gap){0, 1000 * MS, false}, &stall));
    assert_int_equal(stall.duration_ns, 1000 * MS);
    for (uint64_t ms = 500; ms < 600; ms += 4)
        stalls_see(&stalls, (struct stall_sighting){ms * MS, 4 * MS, ms < 530 ? 2 : 3});
    assert_true(stalls_judge(&stalls, &(struct gap){0, 1000 * MS, true}, &stall));
    assert_in_range(stall.time_ns, 496 * MS, 500 * MS);
    assert_in_range(stall.duration_ns, 96 * MS, 104 * MS);
    assert_int_equal(stall.node, 3);
    stalls_deinit(&stalls);
}

static void a_long_stall_keeps_its_commonest_stack_in_bounded_memory(void **state)
{
    (void)state;
    struct stalls stalls = {0};
    struct profile_marker stall;
    uint64_t seed = 3, count = 100000;
    for (uint64_t i = 0; i < count; i++)
        stalls_see(&stalls,
                   (struct stall_sighting){i * 4 * MS, 4 * MS,
                                           i < count * 3 / 4 ? 7 : random_below(&seed, 3)});
    assert_true(stalls.sightings.count <= 4096);
    assert_true(stalls_judge(&stalls, &(struct gap){0, count * 4 * MS, true}, &stall));
    assert_int_equal(stall.node, 7);
    assert_true(stall.duration_ns > count * 4 * MS / 100 * 99);
    stalls_deinit(&stalls);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_marker_is_kept_or_counted, attach, detach),
        cmocka_unit_test_setup_teardown(an_interval_ends_in_a_full_ring, attach, detach),
        cmocka_unit_test_setup_teardown(labels_are_those_of_each_instant, attach, detach),
        cmocka_unit_test_setup_teardown(labels_that_cannot_be_told_are_never_wrong, prepare,
                                        detach),
        cmocka_unit_test(the_layout_is_that_of_its_version),
        cmocka_unit_test_setup_teardown(calls_turn_off_when_the_lease_is_over, attach, detach),
        cmocka_unit_test_setup_teardown(the_longest_stalls_outlast_the_ring, attach, detach),
        cmocka_unit_test(a_wait_is_no_stall_unless_the_loop_says_so),
        cmocka_unit_test(a_long_stall_keeps_its_commonest_stack_in_bounded_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
