/* A census of this very process: what it reads for a user who may not trace it, and how it books
 * made-up events. */
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/bpf/census.h"
#include "tests/unit/unit.h"

#define CODE_START 0x10000

struct fixture {
    struct books books;
    struct profile profile;
    struct process_context context;
    struct census census;
    struct member *member;
};

static void fixture_init(struct fixture *fixture, bool stranger)
{
    *fixture = (struct fixture){.context = {access_self(), .books = &fixture->books,
                                            .strings = &fixture->profile.strings, .closed = true},
                                .census = {&fixture->context}};
    fixture->context.owner.uid += stranger;
    assert_int_equal(module_cache_create(&fixture->context.modules), 0);
    fixture->member = census_add(&fixture->census, getpid(), 0, PROFILE_NONE);
    assert_non_null(fixture->member);
}

static void fixture_deinit(struct fixture *fixture)
{
    census_deinit(&fixture->census);
    module_cache_destroy(fixture->context.modules);
    books_deinit(&fixture->books);
    profile_deinit(&fixture->profile);
}

static const struct mapping *report_mapping(struct fixture *fixture, const char *path, dev_t device,
                                            ino_t inode)
{
    struct code_change change = {
        clock_now_ns(), getpid(), getpid(),
        .mapping = {CODE_START, CODE_START + 4096, .device = device, .inode = inode, .path = path}};
    census_change_code(&fixture->census, fixture->member, &change);
    const struct mapping *mapping = address_space_find(fixture->member->space, CODE_START);
    assert_non_null(mapping);
    return mapping;
}

static void a_command_line_is_not_for_a_stranger(void **state)
{
    (void)state;
    for (int stranger = 0; stranger < 2; stranger++) {
        struct fixture fixture;
        fixture_init(&fixture, stranger);
        census_read_code(&fixture.census, fixture.member);
        assert_int_equal(fixture.member->denied, stranger);
        assert_int_equal(!fixture.books.processes.items[0].command, stranger);
        fixture_deinit(&fixture);
    }
}

/* The report may be from before a set-uid exec, and the files with the names are then another's. */
static void names_of_generated_code_are_not_for_a_stranger(void **state)
{
    (void)state;
    for (int stranger = 0; stranger < 2; stranger++) {
        struct fixture fixture;
        fixture_init(&fixture, stranger);
        assert_true(report_mapping(&fixture, "//anon", 0, 0)->generated);
        assert_int_equal(!fixture.member->space->generated, stranger);
        fixture_deinit(&fixture);
    }
}

/* As when the path of a file that is no longer mapped has come to lead to another file system. */
static void a_private_file_is_not_taken_on_its_inode_number_alone(void **state)
{
    (void)state;
    static const struct {
        bool stranger, same_device;
        mode_t mode;
        bool used;
    } cases[] = {{true, false, 0711, false},
                 {true, false, 0755, true},
                 {true, true, 0711, true},
                 {false, false, 0711, true}};
    char path[] = "/tmp/profd-test-XXXXXX";
    AUTO_CLOSE int fd = mkstemp(path);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    bool used[LENGTH(cases)];
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct fixture fixture;
        fixture_init(&fixture, cases[i].stranger);
        fchmod(fd, cases[i].mode);
        const struct mapping *mapping =
            report_mapping(&fixture, path, status.st_dev + !cases[i].same_device, status.st_ino);
        used[i] = mapping->image->identity.inode == status.st_ino;
        fixture_deinit(&fixture);
    }
    unlink(path);
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(used[i], cases[i].used);
}

static void report_exit(struct fixture *fixture, uint64_t time_ms, uint64_t cpu_ms)
{
    struct event exit = {time_ms * NS_PER_MS, cpu_ms * NS_PER_MS, getpid(), getpid(), EVENT_EXIT};
    census_exit(&fixture->census, fixture->member, &exit);
}

static void a_thread_that_calls_exec_keeps_its_time(void **state)
{
    (void)state;
    for (int sampled = 0; sampled < 2; sampled++) {
        struct fixture fixture;
        fixture_init(&fixture, false);
        if (sampled)
            census_charge(&fixture.census, fixture.member, getpid() + 1, 20 * NS_PER_MS,
                          30 * NS_PER_MS);
        report_exit(&fixture, 40, 3);  /* the leader */
        report_exit(&fixture, 60, 50); /* the other, under the leader's id */
        assert_int_equal(books_kernel_ns(&fixture.books), 53 * NS_PER_MS);
        fixture_deinit(&fixture);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_line_is_not_for_a_stranger),
        cmocka_unit_test(names_of_generated_code_are_not_for_a_stranger),
        cmocka_unit_test(a_private_file_is_not_taken_on_its_inode_number_alone),
        cmocka_unit_test(a_thread_that_calls_exec_keeps_its_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
