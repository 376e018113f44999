/* Usage: scribbler words|noise|ones
 * Works. From the step on, it also writes over the memory that it shares with profd, whose size it
 * reports as `bytes`: a word here and there, or everything, with noise or with ones. */
#include <inttypes.h>

#include "tests/workloads/workload.h"

#define MAX_REGIONS 64
/* Keeps a sparse mapping of any size from being filled. */
#define MAX_REGION_BYTES (4 << 20)

struct region {
    volatile uint32_t *words;
    size_t count;
};

static size_t find_shared_regions(struct region *regions)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    size_t count = 0;
    for (char line[512]; count < MAX_REGIONS && fgets(line, sizeof line, maps);) {
        if (!strstr(line, "/memfd:profd") || !strstr(line, " rw"))
            continue;
        char *dash;
        uintptr_t start = strtoumax(line, &dash, 16);
        size_t bytes = strtoumax(dash + 1, NULL, 16) - start;
        bytes = bytes < MAX_REGION_BYTES ? bytes : MAX_REGION_BYTES;
        regions[count++] = (struct region){(uint32_t *)start, bytes / sizeof(uint32_t)};
    }
    fclose(maps);
    return count;
}

static void scribble(const struct region *region, char **argv)
{
    static unsigned seed;
    bool sparse = in_mode(argv, "words"), ones = in_mode(argv, "ones");
    for (size_t i = 0; i < region->count; i++) {
        /* Spoils what is in use, and leaves enough of it for the rest to be believed. */
        if (sparse && (region->words[i] == 0 || rand_r(&seed) % 64))
            continue;
        uint32_t noise = (uint32_t)rand_r(&seed) * 2654435761U;
        region->words[i] = ones ? UINT32_MAX : noise >> (sparse ? rand_r(&seed) % 32 : 0);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    say("ready");
    spin_while_undisturbed();
    CHECK(await_step());

    struct region regions[MAX_REGIONS];
    size_t count = find_shared_regions(regions), words = 0;
    for (size_t i = 0; i < count; i++)
        words += regions[i].count;
    report("bytes", (long long)words * 4);
    say("scribbling");
    while (undisturbed()) {
        for (size_t i = 0; i < count; i++)
            scribble(&regions[i], argv);
        spin(2000000);
    }
    return succeed();
}
