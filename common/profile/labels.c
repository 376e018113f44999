#include "common/profile/labels.h"

#include <string.h>

#include "common/base/hash.h"
#include "common/profile/limits.h"

static uint32_t link_label(struct profile *profile, struct map *index, struct profile_label label)
{
    if (label.rest == PROFILE_NONE)
        return PROFILE_NONE;
    uint64_t key;
    uint32_t row = hash_find_row(index, profile->labels.items, &label, sizeof label, &key);
    if (row != MAP_ABSENT)
        return row + 1;
    if (ARRAY_RESERVE(&profile->labels, profile->labels.count + 1) < 0 ||
        map_put(index, key, (uint32_t)profile->labels.count) < 0)
        return PROFILE_NONE;
    profile->labels.items[profile->labels.count] = label;
    return (uint32_t)++profile->labels.count;
}

/* Chains are kept in the order of their keys' ids, so that equal sets are one. */
uint32_t labels_add(struct profile *profile, struct map *index, uint32_t set, uint32_t key,
                    uint32_t value)
{
    struct profile_label later[LIMIT_LABELS];
    size_t size = 0, count = 0;
    uint32_t rest = set;
    for (uint32_t at = set; at && size < LIMIT_LABELS; at = profile->labels.items[at - 1].rest) {
        struct profile_label label = profile->labels.items[at - 1];
        size += label.key != key;
        rest = label.key >= key ? label.rest : rest;
        if (label.key > key)
            later[count++] = label;
    }
    if (size == LIMIT_LABELS)
        return set;
    set = link_label(profile, index, (struct profile_label){rest, key, value});
    while (count--)
        set = link_label(profile, index,
                         (struct profile_label){set, later[count].key, later[count].value});
    return set;
}
