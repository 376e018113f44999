#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/output_file.h"

static int enter_scratch(void **state)
{
    char *path = *state = strdup(P_tmpdir "/profd-test-XXXXXX");
    return path && mkdtemp(path) ? chdir(path) : -1;
}

/* Fails if a test has left any other file behind. */
static int leave_scratch(void **state)
{
    AUTO_FREE char *path = *state;
    unlink("file");
    unlink("link");
    return rmdir(path);
}

static int save(const char *path, const char *text, bool commit)
{
    AUTO(output_file_deinit) struct output_file file = {0};
    int result = output_file_open(&file, path, NULL);
    if (result == 0)
        fputs(text, file.stream);
    return result ?: commit ? output_file_commit(&file, NULL) : 0;
}

static void assert_holds(int opened, const char *expected)
{
    AUTO_CLOSE int fd = opened;
    char text[32] = "";
    assert_int_equal(read(fd, text, sizeof text - 1), strlen(expected));
    assert_string_equal(text, expected);
}

static void only_a_commit_replaces_and_the_mode_stays(void **state)
{
    (void)state;
    assert_int_equal(save("file", "never", false), 0);
    assert_int_equal(access("file", F_OK), -1);
    assert_int_equal(save("file", "old", true) ?: chmod("file", 0640), 0);
    assert_int_equal(save("file", "discarded", false), 0);
    assert_holds(open("file", O_RDONLY), "old");
    struct stat status = {0};
    assert_int_equal(save("file", "new", true) ?: stat("file", &status), 0);
    assert_holds(open("file", O_RDONLY), "new");
    assert_int_equal(status.st_mode & ACCESSPERMS, 0640);
}

static void a_link_is_followed_even_to_nothing(void **state)
{
    (void)state;
    assert_int_equal(symlink("./file", "link"), 0);
    assert_int_equal(save("link", "first", true) ?: save("link", "second", true), 0);
    assert_holds(open("file", O_RDONLY), "second");
}

static void pipes_and_descriptors_are_written_directly(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("link", 0600), 0);
    int fd = open("link", O_RDONLY | O_NONBLOCK);
    assert_int_equal(save("link", "piped", true), 0);
    assert_holds(fd, "piped");

    char path[32];
    fd = open("file", O_RDWR | O_CREAT, 0600);
    snprintf(path, sizeof path, "/dev/fd/%d", fd);
    assert_int_equal(save(path, "same file", true), 0);
    assert_holds(fd, "same file");
}

static void a_bad_path_fails_at_once_and_a_full_disk_at_the_commit(void **state)
{
    (void)state;
    assert_int_equal(save("missing/file", "", false), -ENOENT);
    assert_int_equal(save("", "", false), -ENOENT);
    assert_int_equal(save(".", "", false), -EISDIR);
    assert_int_equal(symlink("link", "link"), 0);
    assert_int_equal(save("link", "", false), -ELOOP);
    assert_int_equal(save("/dev/full", "text", true), -ENOSPC);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(only_a_commit_replaces_and_the_mode_stays),
        IN_SCRATCH(a_link_is_followed_even_to_nothing),
        IN_SCRATCH(pipes_and_descriptors_are_written_directly),
        IN_SCRATCH(a_bad_path_fails_at_once_and_a_full_disk_at_the_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
