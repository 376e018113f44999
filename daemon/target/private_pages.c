#include "daemon/target/private_pages.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/target/maps.h"
#include "daemon/target/procfs.h"

#define MAX_PAGES (UINT64_C(1) << 28)
enum {
    PIECE_PAGES = 4096,
    GAP_PAGES = 64 /* so few are cheaper to read than to skip */
};

struct page_range {
    uint64_t first, end;
};

struct private_pages {
    int pagemap;
    ARRAY(struct page_range) ranges; /* that are left */
    uint64_t pages;
};

static bool list_ranges(struct private_pages *count, int dir)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    if (procfs_read(dir, "maps", &text) < 0)
        return false;
    uint64_t page_bytes = getpagesize(), pages = 0;
    struct maps_entry entry;
    for (char *next = text.items; maps_next(&next, &entry);) {
        if (!strncmp(entry.access, "---", 3) || !strcmp(entry.path, "[vsyscall]"))
            continue;
        struct page_range range = {entry.start / page_bytes, entry.end / page_bytes};
        size_t known = count->ranges.count;
        pages += range.end - range.first;
        if (known && range.first <= count->ranges.items[known - 1].end + GAP_PAGES)
            count->ranges.items[known - 1].end = MAX(count->ranges.items[known - 1].end, range.end);
        else if (ARRAY_PUSH(&count->ranges, range) < 0)
            return false;
    }
    return pages <= MAX_PAGES;
}

struct private_pages *private_pages_create(int dir)
{
    struct private_pages *count = calloc(1, sizeof *count);
    if (!count)
        return NULL;
    count->pagemap = openat(dir, "pagemap", O_RDONLY | O_CLOEXEC);
    if (count->pagemap < 0 || !list_ranges(count, dir))
        private_pages_destroy(TAKE(count));
    return count;
}

void private_pages_destroy(struct private_pages *count)
{
    if (!count)
        return;
    cleanup_close(&count->pagemap);
    ARRAY_FREE(&count->ranges);
    free(count);
}

bool private_pages_count(struct private_pages *count, uint64_t deadline_ns, uint64_t *bytes)
{
    uint64_t entries[PIECE_PAGES];
    *bytes = 0;
    while (count->ranges.count) {
        struct page_range *range = &count->ranges.items[count->ranges.count - 1];
        size_t pages = MIN(range->end - range->first, (uint64_t)PIECE_PAGES);
        if (pread(count->pagemap, entries, pages * sizeof *entries,
                  (off_t)(range->first * sizeof *entries)) != (ssize_t)(pages * sizeof *entries))
            return true;
        for (size_t i = 0; i < pages; i++)
            count->pages += !(~entries[i] & (PAGEMAP_PRESENT | PAGEMAP_EXCLUSIVE));
        range->first += pages;
        count->ranges.count -= range->first == range->end;
        if (count->ranges.count && clock_now_ns() >= deadline_ns)
            return false;
    }
    *bytes = count->pages * getpagesize();
    return true;
}
