/* Usage: generated map|dump NAME
 * Runs code that it has generated, and gives that code the NAME in a perf map, or in a jitdump in
 * its working directory. In that case the code is in shared memory, as some runtimes have it. */
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"

/* push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const char CODE[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

static int create(const char *format)
{
    char path[64];
    snprintf(path, sizeof path, format, getpid());
    unlink(path);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    CHECK(fd >= 0);
    return fd;
}

static void write_dump(uint64_t address, const char *name)
{
    int fd = create("jit-%d.dump");
    size_t name_bytes = strlen(name) + 1;
    uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
    uint64_t load[7] = {
        (sizeof load + name_bytes + sizeof CODE) << 32, 0, 0, address, address, sizeof CODE};
    CHECK(write(fd, header, sizeof header) > 0 && write(fd, load, sizeof load) > 0);
    CHECK(write(fd, name, name_bytes) > 0 && write(fd, CODE, sizeof CODE) > 0);
    CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    int sharing = in_mode(argv, "dump") ? MAP_SHARED : MAP_PRIVATE;
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    void (*run)(uint64_t) = memcpy(page, CODE, sizeof CODE);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    if (in_mode(argv, "map"))
        dprintf(create("/tmp/perf-%d.map"), "%lx %zx %s\n", (long)page, sizeof CODE, argv[2]);
    else
        write_dump((uint64_t)page, argv[2]);
    say("ready");
    while (undisturbed())
        run(2000000);
    return succeed();
}
