/* Threads that are nearly always inside a large blocking transfer, of the kinds that a stop cuts
 * short, beside one that only computes. A short transfer fails the run. */
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "tests/workloads/crew.h"

#define PART_BYTES (1 << 20)

static char data[PART_BYTES];
static struct iovec parts[] = {{data, PART_BYTES}, {data, PART_BYTES}, {data, PART_BYTES}};
static int pipe_fds[2], sockets[2], file_sockets[2], file;

static void in_writev(void)
{
    CHECK(writev(pipe_fds[1], parts, 3) == 3L * PART_BYTES);
}

static void in_sendmsg(void)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    CHECK(sendmsg(sockets[1], &message, 0) == 3L * PART_BYTES);
}

static void in_sendfile(void)
{
    CHECK(sendfile(file_sockets[1], file, &(off_t){0}, PART_BYTES) == PART_BYTES);
}

static void in_user_code(void)
{
    spin(100000);
    NO_TAIL_CALL();
}

static void *drain(void *fd)
{
    char room[1 << 15];
    while (read(*(int *)fd, room, sizeof room) > 0)
        spin(20000);
    return NULL;
}

int main(void)
{
    CHECK(pipe(pipe_fds) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 &&
          socketpair(AF_UNIX, SOCK_STREAM, 0, file_sockets) == 0);
    CHECK((file = memfd_create("data", 0)) >= 0 && write(file, data, PART_BYTES) == PART_BYTES);
    start_thread(drain, pipe_fds);
    start_thread(drain, sockets);
    start_thread(drain, file_sockets);
    struct job jobs[] = {JOB(in_writev), JOB(in_sendmsg), JOB(in_sendfile), JOB(in_user_code)};
    RUN_CREW(jobs);
    return succeed();
}
