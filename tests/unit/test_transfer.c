/* The rest of a transfer is worked out for this very process, and then really made. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/target/transfer.h"
#include "tests/unit/unit.h"

static char text[] = "0123456789abcdef";
static struct iovec pieces[] = {{text, 4}, {text + 4, 0}, {text + 4, 6}, {text + 10, 6}};
static int dir, memory;

static bool find_rest(uint64_t call[5], uint64_t moved)
{
    static uint64_t scratch[32];
    return transfer_rest(dir, memory, call, moved, scratch, (uintptr_t)scratch, sizeof scratch);
}

static void the_rest_is_what_was_not_written(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = LENGTH(pieces)};
    const uint64_t calls[][5] = {
        {SYS_write, ends[0], (uintptr_t)text, 16},
        {SYS_sendto, ends[0], (uintptr_t)text, 16, MSG_NOSIGNAL},
        {SYS_writev, ends[0], (uintptr_t)pieces, LENGTH(pieces)},
        {SYS_sendmsg, ends[0], (uintptr_t)&message, MSG_NOSIGNAL},
    };
    for (size_t i = 0; i < LENGTH(calls); i++) {
        for (uint64_t moved = 1; moved <= 16; moved++) {
            uint64_t call[5];
            memcpy(call, calls[i], sizeof call);
            assert_int_equal(find_rest(call, moved), moved < 16);
            if (moved == 16)
                continue;
            char got[sizeof text] = "";
            assert_int_equal(syscall((long)call[0], call[1], call[2], call[3], call[4], 0L, 0L),
                             16 - moved);
            assert_int_equal(read(ends[1], got, sizeof got), 16 - moved);
            assert_string_equal(got, text + moved);
        }
    }
    close(ends[0]);
    close(ends[1]);
}

static void the_rest_of_a_file_goes_to_a_socket_but_not_to_a_pipe(void **state)
{
    (void)state;
    int fds[5];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    assert_int_equal(pipe(fds + 2), 0);
    fds[4] = memfd_create("text", 0);
    assert_int_equal(write(fds[4], text, 16), 16);
    off_t offset = 5;
    uint64_t call[5] = {SYS_sendfile, fds[0], fds[4], (uintptr_t)&offset, 12};
    assert_true(find_rest(call, 5));
    assert_int_equal(syscall((long)call[0], call[1], call[2], call[3], call[4]), 7);
    char got[sizeof text] = "";
    assert_int_equal(read(fds[1], got, sizeof got), 7);
    assert_string_equal(got, "56789ab");
    assert_false(find_rest(call, 7));
    assert_false(find_rest((uint64_t[5]){SYS_sendfile, fds[3], fds[4], 0, 12}, 5));
    for (size_t i = 0; i < LENGTH(fds); i++)
        close(fds[i]);
}

static bool goes_on(uint64_t number, int fd, uint64_t flags)
{
    return find_rest((uint64_t[5]){number, fd, (uintptr_t)text, 16, flags}, 3);
}

static void a_count_that_is_short_by_nature_is_left_alone(void **state)
{
    (void)state;
    int fds[8];
    assert_int_equal(pipe(fds), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds + 2), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, fds + 4), 0);
    fds[6] = open("/dev/zero", O_RDONLY);
    fds[7] = open("/proc/self/exe", O_RDONLY);
    assert_true(goes_on(SYS_write, fds[1], 0));
    assert_true(goes_on(SYS_read, fds[6], 0));
    assert_true(goes_on(SYS_recvfrom, fds[2], MSG_WAITALL));
    assert_false(goes_on(SYS_read, fds[0], 0));
    assert_false(goes_on(SYS_read, fds[7], 0));
    assert_false(goes_on(SYS_recvfrom, fds[2], 0));
    assert_false(goes_on(SYS_recvfrom, fds[2], MSG_WAITALL | MSG_PEEK));
    assert_false(goes_on(SYS_recvfrom, fds[4], MSG_WAITALL));
    assert_false(goes_on(SYS_sendto, fds[2], MSG_DONTWAIT));
    assert_int_equal(fcntl(fds[1], F_SETFL, O_NONBLOCK), 0);
    assert_false(goes_on(SYS_write, fds[1], 0));
    for (size_t i = 0; i < LENGTH(fds); i++)
        close(fds[i]);
}

int main(void)
{
    dir = procfs_open(getpid());
    memory = openat(dir, "mem", O_RDONLY);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rest_is_what_was_not_written),
        cmocka_unit_test(the_rest_of_a_file_goes_to_a_socket_but_not_to_a_pipe),
        cmocka_unit_test(a_count_that_is_short_by_nature_is_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
