/* Reads the RSS and the USS of the processes that the books list, into a recording's counters.
 *
 * The kernel keeps a count for RSS. USS takes a walk of the page tables, and smaps_rollup would
 * hold the process's mappings locked throughout. So it is counted from pagemap, which lets go of
 * them every few hundred pages, in slices of a millisecond. Either is read as rarely as its
 * measured cost demands, and stored only when it has changed. Collector thread only. */
#pragma once

#include "daemon/recording/cut.h"
#include "daemon/recording/intake.h"
#include "daemon/target/private_pages.h"

struct gauged_process {
    uint32_t record;
    uint64_t bytes[COUNTER_USS + 1]; /* as last stored */
    uint64_t counted_ns, counted_rss_bytes;
};

/* Set the first three fields, and zero the rest. */
struct memory_gauge {
    struct intake *intake;
    const struct credentials *owner;
    uint32_t pace;   /* multiplies the time between readings */
    size_t followed; /* of the books' processes */
    ARRAY(struct gauged_process) processes;
    uint64_t next_rss_ns, next_uss_ns;

    size_t turn; /* the process whose USS is counted now, or next */
    struct private_pages *count;
    uint64_t count_cost_ns;
};

void memory_gauge_deinit(struct memory_gauge *gauge);

/* Reads what is due; with `settle`, RSS is. */
void memory_gauge_tick(struct memory_gauge *gauge, bool settle);

/* Once the engine has translated its own ids. The readings that hold begin the new window. */
void memory_gauge_cut(struct memory_gauge *gauge, struct cut *cut);
