/* Any bytes as perf records, whose paths and ranges a target chooses, put in order and applied to
 * an address space. */
#include <string.h>

#include "daemon/engine/bpf/code_log.h"
#include "daemon/recording/address_space.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_order(const struct address_space *space)
{
    uint64_t end = 0;
    ARRAY_EACH (mapping, &space->mappings) {
        if (mapping->start < end || mapping->end <= mapping->start)
            abort();
        end = mapping->end;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct code_log log = {0};
    for (size_t at = 0; at < size && data[at] < size - at; at += data[at] + 1)
        code_log_add(&log, data + at + 1, data[at]);
    struct address_space *space = NULL;
    uint64_t time_ns = 0;
    for (const struct code_change *change; (change = code_log_take(&log, UINT64_MAX));) {
        if (change->time_ns < time_ns)
            abort();
        time_ns = change->time_ns;
        if (change->exec || strlen(change->mapping.path) > UINT8_MAX)
            continue;
        /* As generated code, so that no file is opened. */
        struct maps_entry entry = {change->mapping.start, change->mapping.end, .path = ""};
        struct address_space *next = address_space_with(space, NULL, -1, &entry);
        address_space_release(space);
        space = next;
        if (!space || !address_space_has(space, &entry))
            abort();
        check_order(space);
    }
    address_space_release(space);
    code_log_deinit(&log);
    return 0;
}
