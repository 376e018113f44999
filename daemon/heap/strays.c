#include "daemon/heap/strays.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/private_pages.h"

enum {
    PIECE_PAGES = 512,
    GUARD_MAX_BYTES = 64 << 10, /* below a thread's stack */
    MAX_THREADS_ASKED = 256,
};

struct search {
    struct strays *strays;
    const struct process *process;
    struct strays_range *range;
    uint64_t agent_base;
};

static bool list_ranges(struct strays *strays, struct process *process)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    struct maps_entry entry;
    strays->ranges.count = 0;
    if (process_read_maps(process, &text) < 0)
        return false;
    uint64_t guard_end = 0;
    for (char *cursor = text.items; maps_next(&cursor, &entry);) {
        struct strays_range range = {entry.start, entry.start, entry.end,
                                     entry.start == guard_end || !strcmp(entry.path, "[stack]")};
        if (!strcmp(entry.access, "---p") && entry.end - entry.start <= GUARD_MAX_BYTES)
            guard_end = entry.end;
        if (entry.access[1] == 'w' && entry.access[3] == 'p' &&
            ARRAY_PUSH(&strays->ranges, range) < 0)
            return false;
    }
    return true;
}

/* Where a stack's frames begin. That is known only of a thread that is blocked. */
static uint64_t find_frames(const struct process *process, const struct strays_range *range)
{
    for (size_t i = 0; i < MIN(process->threads.count, MAX_THREADS_ASKED); i++) {
        AUTO_CLOSE int dir = procfs_open_thread(process->dir, process->threads.items[i]->tid);
        struct procfs_syscall call = {0};
        if (dir >= 0 && procfs_syscall(dir, &call) == 0 && call.sp >= range->start &&
            call.sp < range->end)
            return call.sp;
    }
    return range->start;
}

static void take_match(void *context, uint64_t address, const struct replacement *replacement)
{
    struct search *search = context;
    struct strays *strays = search->strays;
    if (!replacement_frees(replacement) || address - search->agent_base < AGENT_BYTES)
        return;
    struct strays_range *range = search->range;
    if (!range->is_stack) {
        strays->verdict = STRAYS_FOUND;
        return;
    }
    range->frames = range->frames ?: find_frames(search->process, range);
    strays->on_stack |= address >= range->frames;
}

bool strays_search(struct strays *strays, struct process *process,
                   const struct replacements *replacements, uint64_t agent_base, uint64_t budget_ns)
{
    uint64_t deadline_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + budget_ns;
    AUTO_CLOSE int pagemap = openat(process->view, "pagemap", O_RDONLY | O_CLOEXEC);
    strays->listed = strays->listed || list_ranges(strays, process);
    if (pagemap < 0 || !strays->listed)
        return false;
    uint64_t page_bytes = getpagesize(), entries[PIECE_PAGES];
    while (strays->ranges.count && !strays->verdict &&
           clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < deadline_ns) {
        struct strays_range *range = &strays->ranges.items[strays->ranges.count - 1];
        size_t pages = MIN((range->end - range->next) / page_bytes, (uint64_t)PIECE_PAGES);
        if (pread(pagemap, entries, pages * sizeof *entries,
                  (off_t)(range->next / page_bytes * sizeof *entries)) !=
            (ssize_t)(pages * sizeof *entries))
            return false;
        /* Reading any other page would bring it into memory. */
        for (size_t first = 0, end; first < pages; first = end + 1) {
            for (end = first; end < pages && entries[end] & PAGEMAP_PRESENT;)
                end++;
            if (end > first)
                replacements_scan(replacements, process, range->next + first * page_bytes,
                                  range->next + end * page_bytes, take_match,
                                  &(struct search){strays, process, range, agent_base});
        }
        range->next += pages * page_bytes;
        strays->ranges.count -= range->next >= range->end;
    }
    if (!strays->ranges.count && !strays->verdict)
        strays->verdict = STRAYS_NONE;
    return true;
}

void strays_deinit(struct strays *strays)
{
    ARRAY_FREE(&strays->ranges);
}
