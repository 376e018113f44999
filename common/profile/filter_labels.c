#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/filter_steps.h"
#include "common/profile/limits.h"
#include "common/profile/metric.h"

#define MAX_SUGGESTIONS 6

static bool has_key(const char *pattern, const char *key)
{
    return strcspn(pattern, "=") == strlen(key) && strncmp(pattern, key, strlen(key)) == 0;
}

/* A bare key stands for any value. */
static bool matches(const struct profile *profile, const struct profile_label *label,
                    const char *pattern)
{
    const char *wanted = strchr(pattern, '='), *value = profile_text(profile, label->value);
    return has_key(pattern, profile_text(profile, label->key)) &&
           (!wanted || strcmp(wanted + 1, value) == 0 || fnmatch(wanted + 1, value, 0) == 0);
}

static int refuse(const struct profile *profile, const char *pattern, struct error *error)
{
    if (!profile->labels.count)
        return error_set(
            error, -ENOENT,
            "--label needs labels, and this profile has none; a program sets them with profd.h");
    bool key_known = false;
    ARRAY_EACH (label, &profile->labels)
        key_known |= has_key(pattern, profile_text(profile, label->key));
    char list[sizeof error->message] = "";
    uint64_t listed[MAX_SUGGESTIONS];
    size_t count = 0, used = 0;
    ARRAY_EACH (label, &profile->labels) {
        const char *key = profile_text(profile, label->key);
        uint64_t identity = map_key(label->key, key_known ? label->value : 0);
        bool skip = count == MAX_SUGGESTIONS || (key_known && !has_key(pattern, key));
        for (size_t i = 0; i < count; i++)
            skip |= listed[i] == identity;
        if (skip)
            continue;
        used += (size_t)snprintf(list + used, sizeof list - used, "%s'%.32s=%.48s'",
                                 count ? ", " : "", key, profile_text(profile, label->value));
        listed[count++] = identity;
    }
    return error_set(error, -ENOENT, "no label matches '%s'; there are such as %s", pattern, list);
}

/* Patterns of one key are alternatives, so they share the bit of the first. */
static uint32_t key_bit(const struct patterns *patterns, size_t position)
{
    const char *pattern = patterns->items[position];
    size_t length = strcspn(pattern, "="), first = 0;
    while (strcspn(patterns->items[first], "=") != length ||
           strncmp(patterns->items[first], pattern, length) != 0)
        first++;
    return 1U << first;
}

int filter_labels(const struct patterns *patterns, struct profile *profile, struct error *error)
{
    if (metric_is_heap(profile))
        return error_set(
            error, -EINVAL,
            "allocations carry no labels, so --label goes with cpu and wall time only");
    AUTO_FREE uint32_t *met = calloc(profile->labels.count + 1, sizeof *met); /* by set */
    AUTO_FREE uint64_t *weights = calloc(profile->nodes.count + 1, sizeof *weights);
    if (!met || !weights)
        return -ENOMEM;
    uint32_t all = 0;
    for (size_t p = 0; p < patterns->count; p++) {
        uint32_t bit = key_bit(patterns, p);
        bool found = false;
        for (size_t i = 0; i < profile->labels.count; i++) {
            bool match = matches(profile, &profile->labels.items[i], patterns->items[p]);
            met[i + 1] |= (match ? bit : 0) | met[profile->labels.items[i].rest];
            found |= match;
        }
        if (!found)
            return refuse(profile, patterns->items[p], error);
        all |= bit;
    }
    ARRAY_KEEP(sample, &profile->samples, met[sample->labels] == all);
    ARRAY_KEEP(wait, &profile->waits, met[wait->labels] == all);
    ARRAY_KEEP(portion, &profile->portions, met[portion->labels] == all);
    ARRAY_EACH (portion, &profile->portions)
        weights[portion->node] += portion->state == STATE_RUNNING ? portion->time_ns : 0;
    for (size_t i = 0; i < profile->nodes.count; i++)
        profile->nodes.items[i].self_ns = MIN(profile->nodes.items[i].self_ns, weights[i]);
    profile->heap_sites.count = profile->allocations.count = 0;
    profile->recording.heap_interval_bytes = profile->recording.heap_doubtful_bytes = 0;
    return 0;
}

/* Labels as frames. The nodes that this adds are not interned: filter_functions joins equal ones.
 */

struct grafter {
    struct profile *profile;
    struct map copies; /* by set and node */
    ARRAY(uint32_t) path;
};

static int add_node(struct profile *profile, uint32_t thread, uint32_t *parent, uint32_t frame)
{
    if (frame == PROFILE_NONE || profile->nodes.count >= LIMIT_ROWS ||
        ARRAY_PUSH(&profile->nodes, (struct profile_node){*parent, frame, thread}) < 0)
        return -ENOMEM;
    *parent = (uint32_t)profile->nodes.count - 1;
    return 0;
}

static int compare_keys(const void *left, const void *right, void *profile)
{
    const struct profile_label *a = left, *b = right;
    return strcmp(profile_text(profile, a->key), profile_text(profile, b->key));
}

static int add_roots(struct profile *profile, uint32_t thread, uint32_t set, uint32_t *node)
{
    struct profile_label labels[LIMIT_LABELS];
    size_t count = 0;
    for (; set && count < LIMIT_LABELS; set = labels[count++].rest)
        labels[count] = profile->labels.items[set - 1];
    qsort_r(labels, count, sizeof *labels, compare_keys, profile);
    *node = PROFILE_NONE;
    for (size_t i = 0; i < count; i++) {
        char *name;
        if (asprintf(&name, "%s=%s", profile_text(profile, labels[i].key),
                     profile_text(profile, labels[i].value)) < 0)
            return -ENOMEM;
        uint32_t frame = profile_intern_label(profile, name, FUNCTION_SYNTHETIC);
        free(name);
        if (add_node(profile, thread, node, frame) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Moves `node` to its copy under the set's frames. */
static int graft(struct grafter *grafter, uint32_t set, uint32_t *node)
{
    struct profile *profile = grafter->profile;
    uint32_t thread = profile->nodes.items[*node].thread, copy = MAP_ABSENT;
    if (!set)
        return 0;
    for (uint32_t at = *node; at != PROFILE_NONE; at = profile->nodes.items[at].parent) {
        copy = map_get(&grafter->copies, map_key(set, at));
        if (copy != MAP_ABSENT)
            break;
        if (ARRAY_PUSH(&grafter->path, at) < 0)
            return -ENOMEM;
    }
    int result = copy == MAP_ABSENT ? add_roots(profile, thread, set, &copy) : 0;
    while (!result && grafter->path.count) {
        uint32_t at = grafter->path.items[--grafter->path.count];
        result = add_node(profile, thread, &copy, profile->nodes.items[at].frame)
                     ?: map_put(&grafter->copies, map_key(set, at), copy);
    }
    *node = copy;
    return result;
}

int filter_show_labels(struct profile *profile)
{
    struct grafter grafter = {profile};
    int result = 0;
    ARRAY_EACH (portion, &profile->portions) {
        uint32_t old = portion->node;
        result = result ?: graft(&grafter, portion->labels, &portion->node);
        if (result < 0 || !profile_weighs_state(profile, portion->state))
            continue;
        uint64_t moved = MIN(portion->time_ns, profile->nodes.items[old].self_ns);
        profile->nodes.items[old].self_ns -= moved;
        profile->nodes.items[portion->node].self_ns += moved;
    }
    ARRAY_EACH (sample, &profile->samples)
        result = result ?: graft(&grafter, sample->labels, &sample->node);
    ARRAY_EACH (wait, &profile->waits)
        result = result ?: graft(&grafter, wait->labels, &wait->node);
    map_deinit(&grafter.copies);
    ARRAY_FREE(&grafter.path);
    return result;
}
