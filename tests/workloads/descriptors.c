/* Usage: descriptors alone|beside-worker
 * Over and over, closes every descriptor above stderr, puts files of its own at those numbers, and
 * checks that they stay as it left them. A second thread may do nothing but work. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/workloads/crew.h"

#define FIRST_FD 3
#define LAST_FD 10

static void fill(char *data, size_t size, int fd)
{
    memset(data, 'a' + fd, size);
}

static void open_at(int fd)
{
    char data[64];
    fill(data, sizeof data, fd);
    int opened = open(".", O_TMPFILE | O_RDWR, 0600);
    CHECK(opened >= 0 && write(opened, data, sizeof data) == sizeof data);
    if (opened == fd)
        return;
    /* Linux refuses while any other thread is opening a file at that number. */
    while (dup2(opened, fd) != fd)
        CHECK(errno == EBUSY);
    CHECK(close(opened) == 0);
}

static void verify(int fd)
{
    char expected[64], found[sizeof expected + 1];
    fill(expected, sizeof expected, fd);
    CHECK(lseek(fd, 0, SEEK_CUR) == sizeof expected);
    CHECK(pread(fd, found, sizeof found, 0) == sizeof expected);
    CHECK(memcmp(found, expected, sizeof expected) == 0);
}

FRAME static void work(void)
{
    spin(300000);
}

FRAME static void reuse(void)
{
    closefrom(FIRST_FD);
    for (int fd = FIRST_FD; fd <= LAST_FD; fd++)
        open_at(fd);
    work();
    for (int fd = FIRST_FD; fd <= LAST_FD; fd++)
        verify(fd);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    struct job jobs[] = {JOB(work), JOB(reuse)};
    if (in_mode(argv, "beside-worker"))
        RUN_CREW(jobs);
    else
        run_crew(&jobs[1], 1);
    return succeed();
}
