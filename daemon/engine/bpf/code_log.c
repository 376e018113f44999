#include "daemon/engine/bpf/code_log.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/sysmacros.h>

struct mmap2_record {
    struct perf_event_header header;
    int32_t pid, tid;
    uint64_t start, bytes, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
};

struct sample_id {
    int32_t pid, tid;
    uint64_t time_ns;
};

static void drop_taken(struct code_log *log)
{
    if (!log->first)
        return;
    for (size_t i = 0; i < log->first; i++)
        free((char *)log->changes.items[i].mapping.path);
    log->changes.count -= log->first;
    memmove(log->changes.items, log->changes.items + log->first,
            log->changes.count * sizeof *log->changes.items);
    log->first = 0;
}

void code_log_deinit(struct code_log *log)
{
    log->first = log->changes.count;
    drop_taken(log);
    ARRAY_FREE(&log->changes);
}

/* `bytes` does not count the sample id. */
static bool parse_mapping(const char *record, size_t bytes, struct maps_entry *mapping)
{
    struct mmap2_record head;
    if (bytes <= sizeof head)
        return false;
    memcpy(&head, record, sizeof head);
    char *path = head.start + head.bytes > head.start
                     ? strndup(record + sizeof head, bytes - sizeof head)
                     : NULL;
    *mapping = (struct maps_entry){.start = head.start,
                                   .end = head.start + head.bytes,
                                   .offset = head.inode ? head.offset : 0,
                                   .device = makedev(head.major, head.minor),
                                   .inode = head.inode,
                                   .access = "r-xp",
                                   .path = path};
    return path != NULL;
}

void code_log_add(struct code_log *log, const void *record, size_t bytes)
{
    struct perf_event_header header;
    struct sample_id id;
    if (bytes < sizeof header + sizeof id)
        return;
    memcpy(&header, record, sizeof header);
    memcpy(&id, (const char *)record + bytes - sizeof id, sizeof id);
    log->incomplete |= header.type == PERF_RECORD_LOST;
    bool exec = header.type == PERF_RECORD_COMM && header.misc & PERF_RECORD_MISC_COMM_EXEC;
    if (id.pid <= 0 || (!exec && header.type != PERF_RECORD_MMAP2))
        return;
    drop_taken(log);
    struct code_change change = {id.time_ns, id.pid, id.tid, exec};
    if ((!exec && !parse_mapping(record, bytes - sizeof id, &change.mapping)) ||
        ARRAY_PUSH(&log->changes, change) < 0) {
        free((char *)change.mapping.path);
        log->incomplete = true;
        return;
    }
    log->unsorted = true;
}

static int compare_changes(const void *left, const void *right)
{
    const struct code_change *a = left, *b = right;
    return a->time_ns != b->time_ns ? (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns)
                                    : b->exec - a->exec;
}

const struct code_change *code_log_take(struct code_log *log, uint64_t until_ns)
{
    if (log->unsorted)
        qsort(log->changes.items, log->changes.count, sizeof *log->changes.items, compare_changes);
    log->unsorted = false;
    if (log->first == log->changes.count || log->changes.items[log->first].time_ns > until_ns)
        return NULL;
    return &log->changes.items[log->first++];
}
