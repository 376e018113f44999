/* Usage: generated map|dump NAME...
 * Runs code that it has generated, and gives that code the NAME in a perf map, or in a jitdump in
 * its working directory. In that case the code is in shared memory, as some runtimes have it.
 * At each step the code takes the next NAME, as if other code had been put in its place. Like V8,
 * it holds a jitdump's later records back until it ends. */
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "tests/workloads/workload.h"
#include ARCH_HEADER(tests/workloads/generated)

static int create(const char *format)
{
    char path[64];
    snprintf(path, sizeof path, format, getpid());
    unlink(path);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    CHECK(fd >= 0);
    return fd;
}

static void write_load(FILE *dump, uint64_t address, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    uint64_t load[7] = {(sizeof load + name_bytes + sizeof CODE) << 32,
                        now_ns(CLOCK_MONOTONIC),
                        0,
                        address,
                        address,
                        sizeof CODE};
    CHECK(fwrite(load, sizeof load, 1, dump) && fwrite(name, name_bytes, 1, dump) &&
          fwrite(CODE, sizeof CODE, 1, dump));
}

static FILE *begin_dump(void)
{
    FILE *dump = fdopen(create("jit-%d.dump"), "w");
    uint32_t header[10] = {0x4a695444, 1, sizeof header, CODE_MACHINE, 0, getpid()};
    CHECK(dump && fwrite(header, sizeof header, 1, dump));
    CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED);
    return dump;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    int sharing = in_mode(argv, "dump") ? MAP_SHARED : MAP_PRIVATE;
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    void (*run)(uint64_t) = memcpy(page, CODE, sizeof CODE);
    __builtin___clear_cache(page, (char *)page + sizeof CODE);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC | CODE_PROTECTION) == 0);
    FILE *dump = in_mode(argv, "dump") ? begin_dump() : NULL;
    int map = dump ? -1 : create("/tmp/perf-%d.map");
    for (int i = 2; i < argc && (i == 2 || await_step()); i++) {
        if (dump)
            write_load(dump, (uint64_t)page, argv[i]);
        else
            dprintf(map, "%lx %zx %s\n", (long)page, sizeof CODE, argv[i]);
        CHECK(!dump || i > 2 || fflush(dump) == 0);
        say("ready");
        while (undisturbed())
            run(2000000);
    }
    return succeed();
}
