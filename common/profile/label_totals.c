#include "common/profile/label_totals.h"

#include <errno.h>

#include "common/base/cleanup.h"

static int compare_rows(const void *left, const void *right)
{
    const struct label_total *a = left, *b = right;
    return ORDER(b->weight, a->weight) ?: ORDER(a->key, b->key) ?: ORDER(a->value, b->value);
}

int label_totals_init(struct label_totals *totals, const struct profile *profile)
{
    *totals = (struct label_totals){0};
    AUTO_FREE uint64_t *by_set = calloc(profile->labels.count + 1, sizeof *by_set);
    if (!by_set)
        return -ENOMEM;
    ARRAY_EACH (portion, &profile->portions)
        if (profile_weighs_state(profile, portion->state))
            by_set[portion->labels] += portion->time_ns;
    AUTO(map_deinit) struct map index = {0};
    for (size_t set = profile->labels.count; set > 0; set--) {
        const struct profile_label *label = &profile->labels.items[set - 1];
        if (!by_set[set])
            continue;
        uint32_t row = MAP_ROW(&index, map_key(label->key, label->value), &totals->rows,
                               (struct label_total){label->key, label->value});
        if (row == MAP_ABSENT)
            return -ENOMEM;
        totals->rows.items[row].weight += by_set[set];
        by_set[label->rest] += by_set[set];
    }
    ARRAY_SORT(&totals->rows, compare_rows);
    return 0;
}

void label_totals_deinit(struct label_totals *totals)
{
    ARRAY_FREE(&totals->rows);
}
