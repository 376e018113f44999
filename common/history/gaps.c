#include "common/history/gaps.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/view/amount.h"

static void add_gap(struct holding *holding, struct gap gap)
{
    holding->gap_count++;
    holding->missing_ns += gap.duration_ns;
    for (struct gap *known = holding->longest; known < holding->longest + LENGTH(holding->longest);
         known++) {
        if (gap.duration_ns > known->duration_ns) {
            struct gap shorter = *known;
            *known = gap;
            gap = shorter;
        }
    }
}

void holding_add(struct holding *holding, uint64_t start_unix_ns, uint64_t duration_ns)
{
    uint64_t reached_ns = holding->reached_ns, end_ns = start_unix_ns + duration_ns;
    if (reached_ns && start_unix_ns > reached_ns + GAP_SEAM_NS)
        add_gap(holding, (struct gap){reached_ns, start_unix_ns - reached_ns});
    holding->held_ns += duration_ns;
    holding->reached_ns = MAX(reached_ns, end_ns);
}

int holding_explain(const struct holding *holding, const char *service, struct profile *profile)
{
    int result = 0;
    uint64_t told = MIN(holding->gap_count, LENGTH(holding->longest));
    uint64_t rest_ns = holding->missing_ns;
    for (const struct gap *gap = holding->longest; !result && gap < holding->longest + told;
         gap++) {
        rest_ns -= gap->duration_ns;
        result = profile_add_note(profile, "Gap: nothing of %s is held from %s to %s (%s).",
                                  service, amount_date(gap->start_unix_ns).text,
                                  amount_date(gap->start_unix_ns + gap->duration_ns).text,
                                  amount_span(gap->duration_ns).text);
    }
    if (!result && holding->gap_count > told)
        result = profile_add_note(profile, "Shorter gaps in %s: %" PRIu64 " more, of %s in all.",
                                  service, holding->gap_count - told, amount_span(rest_ns).text);
    return result;
}
