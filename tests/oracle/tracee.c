#include "tests/oracle/tracee.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "common/base/cleanup.h"

#define MAX_PRINTED 12

struct tracee *tracee_create(pid_t tid)
{
    struct tracee *tracee = calloc(1, sizeof *tracee);
    REQUIRE(tracee);
    tracee->tid = tid;
    tracee->dir = procfs_open(tid);
    tracee->memory = openat(tracee->dir, "mem", O_RDONLY);
    REQUIRE(tracee->memory >= 0 && module_cache_create(&tracee->modules) == 0 &&
            complex_stepper_create(&tracee->stepper) == 0);
    return tracee;
}

void tracee_read_maps(struct tracee *tracee)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    struct address_space *space = address_space_create(tracee->modules);
    REQUIRE(space && procfs_read(tracee->dir, "maps", &text) == 0);
    tracee->mapping_ends.count = 0;
    struct maps_entry entry;
    for (char *cursor = text.items; maps_next(&cursor, &entry);) {
        REQUIRE(ARRAY_PUSH(&tracee->mapping_ends, entry.end) == 0);
        if (entry.access[2] == 'x')
            REQUIRE(address_space_add(space, tracee->dir, &entry, tracee->space) == 0);
    }
    address_space_seal(space, 0);
    address_space_release(tracee->space);
    tracee->space = space;
}

void tracee_walk(struct tracee *tracee)
{
    uint64_t low = tracee->registers.value[REGISTER_SP] - RED_ZONE_BYTES, high = 0;
    ARRAY_EACH (end, &tracee->mapping_ends)
        if (!high && *end > low + RED_ZONE_BYTES)
            high = *end;
    REQUIRE(high && ARRAY_RESERVE(&tracee->copy, high - low) == 0);
    ssize_t bytes = pread(tracee->memory, tracee->copy.items, high - low, (off_t)low);
    REQUIRE(bytes > 0);
    struct raw_sample sample = {.stack = tracee->copy.items,
                                .copy = {tracee->registers, low, bytes, .interrupted = true}};
    while (true) {
        finish_stack(tracee->stepper, tracee->space, &sample, &tracee->stack);
        if (tracee->stack.cut != LOSS_ROWS_LATE)
            return;
        usleep(1000);
    }
}

void tracee_print(const struct tracee *tracee, const char *title, const uint64_t *addresses,
                  size_t count)
{
    fprintf(stderr, "%s (%zu):", title, count);
    for (size_t i = 0; i < count && i < MAX_PRINTED; i++) {
        const struct mapping *mapping = address_space_find(tracee->space, addresses[i]);
        fprintf(stderr, " %s+%" PRIx64,
                mapping && mapping->image ? basename(mapping->image->path) : "",
                addresses[i] - (mapping ? mapping->bias : 0));
    }
    fputc('\n', stderr);
}
