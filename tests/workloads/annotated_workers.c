/* A server with profd.h that forks workers. The first argument says what they do. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "include/profd.h"
#include "tests/workloads/workload.h"

#define NOBODY 65534

static void await_child(void)
{
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

/* Whether the text is among the first events of the seat that would lie there. */
static bool shows(char *seat, const char *text)
{
    char events[4096];
    struct iovec here = {events, sizeof events};
    struct iovec there = {seat + PROFD_ABI_PAGE_BYTES, sizeof events};
    return process_vm_readv(getpid(), &here, 1, &there, 1, 0) > 0 &&
           memmem(events, sizeof events, text, strlen(text));
}

/* A worker gives up root, and then looks past its seat for a later process's marker. */
static void pry(void)
{
    int seated[2], marked[2];
    char byte;
    CHECK(pipe(seated) == 0 && pipe(marked) == 0);
    if (fork() == 0) {
        profd_mark("worker");
        CHECK(getuid() != 0 || setuid(NOBODY) == 0);
        CHECK(write(seated[1], "", 1) == 1 && read(marked[0], &byte, 1) == 1);
        char *seat =
            mremap(profd_abi_state_1->live->seat, 0, 2 * PROFD_ABI_SEAT_BYTES, MREMAP_MAYMOVE);
        CHECK(seat != MAP_FAILED && shows(seat, "worker"));
        CHECK(!shows(seat + PROFD_ABI_SEAT_BYTES, "secret"));
        _exit(0);
    }
    CHECK(read(seated[0], &byte, 1) == 1);
    if (fork() == 0) {
        profd_mark("secret");
        CHECK(write(marked[1], "", 1) == 1);
        nanosleep(&(struct timespec){0, SECOND_NS / 10}, NULL);
        _exit(0);
    }
    await_child();
    await_child();
}

/* A worker gives up root, and claims to have its code from another file. It then ends at once. */
FRAME static void forge(const char *path)
{
    struct stat file;
    CHECK(stat(path, &file) == 0);
    if (fork() == 0) {
        profd_mark("seated");
        CHECK(setuid(NOBODY) == 0);
        char *maps = profd_abi_state_1->live->seat->maps, *line = strstr(maps, " r-xp ");
        size_t offset = strtoul(line + strlen(" r-xp "), NULL, 16);
        sprintf(line, " r-xp %zx %x:%x %ju %s\n", offset, major(file.st_dev), minor(file.st_dev),
                (uintmax_t)file.st_ino, path);
        profd_mark_with_stack("forged");
        _exit(0);
    }
    await_child();
}

/* The server has a memfd of its own open, and a worker that makes no call must not. */
static void inherit(void)
{
    int shown = profd_abi_state_1->shown_fd_plus_1 - 1;
    CHECK(fcntl(shown, F_GETFD) >= 0);
    if (fork() == 0) {
        CHECK(fcntl(shown, F_GETFD) < 0);
        _exit(0);
    }
    await_child();
    CHECK(fcntl(shown, F_GETFD) >= 0);
}

/* Workers that end at once, in batches with a pause after each. */
static void burst(long batches, long workers)
{
    for (long batch = 0; batch < batches; batch++) {
        for (long i = 0; i < workers; i++) {
            if (fork() == 0) {
                profd_mark("worker");
                _exit(0);
            }
            await_child();
        }
        nanosleep(&(struct timespec){0, SECOND_NS / 5}, NULL);
    }
}

int main(int argc, char **argv)
{
    if (in_mode(argv, "pry"))
        pry();
    else if (in_mode(argv, "forge"))
        forge(argv[2]);
    else if (in_mode(argv, "inherit"))
        inherit();
    else
        burst(number_argument(argc, argv, 2, 1), number_argument(argc, argv, 3, 1));
    return succeed();
}
