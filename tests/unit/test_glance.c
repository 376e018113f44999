/* A glance may put a drain off only while that loses nothing. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "daemon/engine/signal/session.h"
#include "tests/unit/unit.h"

#define PERIOD_NS (4 * NS_PER_MS)
#define NOW_NS (10 * NS_PER_S)

struct scene {
    struct ring ring;
    struct process_context context;
    struct address_space space;
    struct process process;
    struct thread thread;
    struct ring_slot slot;
    struct session session;
};

static int set_scene(void **state)
{
    struct scene *scene = *state = calloc(1, sizeof *scene);
    scene->context.period_ns = PERIOD_NS;
    scene->process = (struct process){&scene->context, .space = &scene->space};
    scene->slot = (struct ring_slot){&scene->thread, &scene->ring};
    scene->session = (struct session){
        .process = &scene->process, .slots = {&scene->slot, 1}, .watch.looked_ns = NOW_NS};
    return 0;
}

static int clear_scene(void **state)
{
    free(*state);
    return 0;
}

static void add_sample(struct scene *scene, uint32_t periods, uint16_t depth, enum walk_end end)
{
    size_t room;
    struct sample_record *record = ring_reserve(&scene->ring, &room);
    *record = (struct sample_record){.periods = periods, .address_count = depth, .end = end};
    ring_commit(&scene->ring, &record->header, sizeof *record + depth * sizeof(uint64_t));
}

static void whole_stacks_are_weighed_and_left(void **state)
{
    struct scene *scene = *state;
    for (uint32_t count = 1; count <= 3; count++) {
        add_sample(scene, 2, 10, WALK_ROOT);
        assert_true(glance_at_session(&scene->session, NOW_NS));
        assert_int_equal(scene->process.undrained_ns, 2 * PERIOD_NS * count);
    }
    assert_int_equal(scene->ring.tail, 0);
    assert_int_equal(scene->slot.reader.tail, 0);
}

static void a_cut_stack_calls_for_a_drain(void **state)
{
    struct scene *scene = *state;
    add_sample(scene, 1, 10, WALK_BAD_STACK);
    assert_false(glance_at_session(&scene->session, NOW_NS));
}

static void a_filling_ring_calls_for_a_drain(void **state)
{
    struct scene *scene = *state;
    while (scene->ring.head <= RING_EASY_BYTES) {
        assert_true(glance_at_session(&scene->session, NOW_NS));
        add_sample(scene, 1, 1000, WALK_ROOT);
    }
    assert_false(glance_at_session(&scene->session, NOW_NS));
}

static void signs_of_harm_are_not_put_off(void **state)
{
    struct scene *scene = *state;
    add_sample(scene, 1, 10, WALK_ROOT);
    assert_false(glance_at_session(&scene->session, NOW_NS + 250 * NS_PER_MS));
    _Atomic uint64_t *counters[] = {&scene->ring.late_periods, &scene->ring.eintr_count,
                                    &scene->ring.dropped_count};
    for (size_t i = 0; i < LENGTH(counters); i++) {
        *counters[i] = 1;
        assert_false(glance_at_session(&scene->session, NOW_NS));
        *counters[i] = 0;
    }
    assert_true(glance_at_session(&scene->session, NOW_NS));
}

static void *await_close(void *fd)
{
    char byte;
    return (void *)read(*(int *)fd, &byte, 1);
}

static void a_new_thread_or_missed_time_ends_the_calm(void **state)
{
    (void)state;
    struct books books = {0};
    struct string_pool strings = {0};
    struct roster roster = {{.books = &books, .strings = &strings, .period_ns = PERIOD_NS}};
    struct process *process = roster_add(&roster, getpid(), NULL, false);
    assert_non_null(process);
    process->memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    while (clock_read_ns(process->clock) < process->cpu_ns + 2 * PERIOD_NS)
        continue;
    assert_false(roster_is_calm(&roster, NOW_NS));
    process->undrained_ns = 100 * NS_PER_S;
    assert_true(roster_is_calm(&roster, NOW_NS));

    int ends[2];
    pthread_t thread;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(pthread_create(&thread, NULL, await_close, &ends[0]), 0);
    assert_false(roster_is_calm(&roster, NOW_NS));
    close(ends[1]);
    pthread_join(thread, NULL);
    close(ends[0]);
    roster_deinit(&roster);
    books_deinit(&books);
    string_pool_deinit(&strings);
}

static void the_last_glance_counts_for_a_process_that_is_gone(void **state)
{
    (void)state;
    struct books books = {0};
    struct string_pool strings = {0};
    struct roster roster = {{.books = &books, .strings = &strings, .period_ns = PERIOD_NS}};
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        for (;;)
            continue;
    struct process *process = roster_add(&roster, child, NULL, false);
    process->memory = openat(process->dir, "mem", O_RDONLY | O_CLOEXEC);
    process->undrained_ns = 100 * NS_PER_S;
    while (clock_read_ns(process->clock) < process->cpu_ns + PERIOD_NS)
        usleep(1000);
    bool calm = roster_is_calm(&roster, NOW_NS);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(calm);
    roster_poll(&roster);
    assert_int_equal(process->fate, PROCESS_GONE);
    assert_true(books_kernel_ns(&books) >= PERIOD_NS);
    roster_deinit(&roster);
    books_deinit(&books);
    string_pool_deinit(&strings);
}

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, set_scene, clear_scene)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(whole_stacks_are_weighed_and_left),
        SCENE_TEST(a_cut_stack_calls_for_a_drain),
        SCENE_TEST(a_filling_ring_calls_for_a_drain),
        SCENE_TEST(signs_of_harm_are_not_put_off),
        cmocka_unit_test(a_new_thread_or_missed_time_ends_the_calm),
        cmocka_unit_test(the_last_glance_counts_for_a_process_that_is_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
