#include <string.h>

#include "common/base/clock.h"
#include "daemon/recording/books.h"
#include "tests/unit/unit.h"

#define PERIOD_NS (4 * NS_PER_MS)

static void reconcile(const struct books *books, struct profile *profile)
{
    *profile = (struct profile){.recording.period_ns = PERIOD_NS};
    uint32_t frame = profile_intern_label(profile, PROFILE_UNSAMPLED, FUNCTION_SYNTHETIC);
    assert_int_equal(books_reconcile(books, profile, frame), 0);
}

static uint64_t lost_ns(const struct profile *profile, const char *reason)
{
    uint64_t time_ns = 0;
    ARRAY_EACH (loss, &profile->losses)
        if (loss->kind == LOSS_UNSAMPLED && strstr(profile_text(profile, loss->reason), reason))
            time_ns += loss->time_ns;
    return time_ns;
}

static uint32_t add_thread(struct books *books, uint32_t process, uint64_t kernel_ns,
                           uint64_t sampled_ns)
{
    uint32_t account = books_add_account(books, process, (pid_t)books->accounts.count + 1);
    books->accounts.items[account].kernel_ns = kernel_ns;
    books->processes.items[process].kernel_ns += kernel_ns;
    books_add_sample(books, account, sampled_ns);
    return account;
}

static void invent(struct books *books, uint64_t *seed)
{
    for (uint64_t processes = 1 + random_below(seed, 4); processes > 0; processes--) {
        uint32_t index = books_add_process(books, 1, 0);
        for (uint64_t threads = random_below(seed, 6); threads > 0; threads--) {
            uint32_t account = add_thread(books, index, random_below(seed, 30 * PERIOD_NS),
                                          random_below(seed, 20) * PERIOD_NS);
            for (uint64_t claims = random_below(seed, 4); claims > 0; claims--)
                books_claim(books, account, 1 + random_below(seed, LOSS_RING_DAMAGED), 0,
                            random_below(seed, 10 * PERIOD_NS));
        }
        struct books_process *process = &books->processes.items[index];
        process->kernel_ns += random_below(seed, 2) * random_below(seed, 20 * PERIOD_NS);
        process->reaped_ns = random_below(seed, 10 * PERIOD_NS);
        process->known_reaped_ns = random_below(seed, 10 * PERIOD_NS);
    }
}

static void the_time_adds_up_whatever_is_claimed(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 2000; round++) {
        struct books books = {0};
        struct profile profile;
        invent(&books, &seed);
        reconcile(&books, &profile);
        uint64_t kernel_ns = books_kernel_ns(&books), threads_ns = 0, nodes_ns = 0;
        ARRAY_EACH (thread, &profile.threads)
            threads_ns += thread->kernel_ns;
        ARRAY_EACH (node, &profile.nodes)
            nodes_ns += node->self_ns;
        assert_int_equal(threads_ns, kernel_ns);
        assert_int_equal(nodes_ns, lost_ns(&profile, ""));
        assert_int_equal(books.sampled_ns + nodes_ns,
                         kernel_ns > books.sampled_ns ? kernel_ns : books.sampled_ns);
        profile_deinit(&profile);
        books_deinit(&books);
    }
}

static void short_threads_are_not_rounded_up(void **state)
{
    (void)state;
    struct books books = {0};
    struct profile profile;
    uint32_t process = books_add_process(&books, 1, 0);
    for (int i = 0; i < 400; i++)
        add_thread(&books, process, PERIOD_NS / 4, i % 4 ? 0 : PERIOD_NS);
    reconcile(&books, &profile);
    assert_int_equal(lost_ns(&profile, ""), 0);
    profile_deinit(&profile);
    books_deinit(&books);
}

static void each_shortfall_has_its_reason_and_remedy(void **state)
{
    (void)state;
    struct books books = {0};
    struct profile profile;
    uint32_t process = books_add_process(&books, 1, 0);
    books_claim(&books, add_thread(&books, process, NS_PER_S, 0), LOSS_TIMER_LIMIT, 0,
                5 * NS_PER_S);
    add_thread(&books, process, NS_PER_S + 7, NS_PER_S);
    books.processes.items[process].kernel_ns += 2 * NS_PER_S;
    books.processes.items[process].reaped_ns = 4 * NS_PER_S;
    books.processes.items[process].known_reaped_ns = NS_PER_S;
    reconcile(&books, &profile);
    assert_int_equal(lost_ns(&profile, "pending signals"), NS_PER_S);
    assert_int_equal(lost_ns(&profile, "threads that ended"), 2 * NS_PER_S);
    assert_int_equal(lost_ns(&profile, "children that ended"), 3 * NS_PER_S);
    assert_int_equal(lost_ns(&profile, "last sample"), 7);
    assert_non_null(strstr(profile_text(&profile, profile.notes.items[0]), "--sigpending"));
    profile_deinit(&profile);
    books_deinit(&books);
}

static void an_exit_does_not_change_the_reason_for_a_late_start(void **state)
{
    (void)state;
    struct books books = {0};
    struct profile profile;
    uint32_t process = books_add_process(&books, 1, 0);
    uint32_t account = add_thread(&books, process, 100 * PERIOD_NS, 200 * PERIOD_NS);
    books_claim(&books, account, LOSS_NOT_ARMED, 0, 5 * PERIOD_NS);
    books_end_thread(&books, account, NS_PER_S);
    books.processes.items[process].kernel_ns = 205 * PERIOD_NS;
    reconcile(&books, &profile);
    assert_int_equal(lost_ns(&profile, "before the thread was armed"), 5 * PERIOD_NS);
    assert_int_equal(lost_ns(&profile, ""), 5 * PERIOD_NS);
    profile_deinit(&profile);
    books_deinit(&books);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_time_adds_up_whatever_is_claimed),
        cmocka_unit_test(short_threads_are_not_rounded_up),
        cmocka_unit_test(an_exit_does_not_change_the_reason_for_a_late_start),
        cmocka_unit_test(each_shortfall_has_its_reason_and_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
