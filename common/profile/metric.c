#include "common/profile/metric.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/options.h"

static const char *const names[] = {"cpu", "wall", "heap-live", "heap-allocated", NULL};

int metric_choose(struct profile *profile, const char *name, struct error *error)
{
    struct profile_recording *recording = &profile->recording;
    if (!name)
        return 0;
    if (recording->imported) {
        const char *own = profile_metric(profile);
        bool same =
            strcasecmp(name, own) == 0 || (!recording->metric && strcasecmp(name, "cpu") == 0);
        return same ? 0 : error_set(error, -ENOENT, "it has no metric '%s', only %s", name, own);
    }
    int choice = options_choice(name, names, NULL);
    if (choice < 0)
        return error_set(error, -ENOENT, "it has no metric '%s'; choose " METRIC_NAMES, name);
    recording->weighing = WEIGH_CPU + choice;
    const char *option = metric_is_heap(profile) && !recording->heap_interval_bytes ? "--heap"
                         : recording->weighing == WEIGH_WALL && recording->mode != MODE_WALL
                             ? "--mode wall"
                             : NULL;
    return option ? error_set(error, -ENOENT, "it has no metric '%s'; record with %s to get that",
                              name, option)
                  : 0;
}

enum profile_weighing metric_chosen(const struct profile *profile)
{
    return profile->recording.weighing
               ?: profile->recording.mode == MODE_WALL ? WEIGH_WALL
                                                       : WEIGH_CPU;
}

static uint64_t site_bytes(const struct profile *profile, const struct profile_heap_site *site)
{
    return metric_chosen(profile) == WEIGH_HEAP_LIVE ? site->live_bytes : site->allocated_bytes;
}

uint64_t metric_total(const struct profile *profile)
{
    if (profile->recording.reweighed || metric_chosen(profile) == WEIGH_CPU)
        return profile_weight(profile);
    uint64_t total = 0;
    if (metric_is_heap(profile)) {
        ARRAY_EACH (site, &profile->heap_sites)
            total += site_bytes(profile, site);
        return total;
    }
    ARRAY_EACH (portion, &profile->portions)
        total += portion->state == STATE_RUNNING ? 0 : portion->time_ns;
    return total + profile_weight(profile);
}

/* Wall time. */

bool metric_is_state(const struct profile *profile, uint32_t function)
{
    const char *name = profile_function_name(profile, function);
    return profile->functions.items[function].kind == FUNCTION_SYNTHETIC &&
           (strcmp(name, METRIC_RUNNABLE) == 0 || strcmp(name, METRIC_UNKNOWN) == 0 ||
            strncmp(name, METRIC_BLOCKED, strlen(METRIC_BLOCKED)) == 0);
}

static uint32_t state_frame(struct profile *profile, uint32_t node, enum profile_state state)
{
    if (state != STATE_BLOCKED)
        return profile_intern_label(profile,
                                    state == STATE_RUNNABLE ? METRIC_RUNNABLE : METRIC_UNKNOWN,
                                    FUNCTION_SYNTHETIC);
    const struct profile_function *function;
    for (;; node = profile->nodes.items[node].parent) { /* every kernel stack ends alike */
        function = profile_frame_function(profile, profile->nodes.items[node].frame);
        if (function->kind != FUNCTION_KERNEL || profile->nodes.items[node].parent == PROFILE_NONE)
            break;
    }
    if (function->kind == FUNCTION_SYNTHETIC)
        return profile_intern_label(profile, METRIC_BLOCKED "]", FUNCTION_SYNTHETIC);
    char *name;
    if (asprintf(&name, METRIC_BLOCKED " in %s]", profile_text(profile, function->name)) < 0)
        return PROFILE_NONE;
    uint32_t frame = profile_intern_label(profile, name, FUNCTION_SYNTHETIC);
    free(name);
    return frame;
}

/* Moves `node` on to its child for the state. */
static int enter_state(struct profile *profile, struct map *children, uint32_t *node,
                       enum profile_state state)
{
    if (state == STATE_RUNNING)
        return 0;
    uint64_t key = map_key(*node, state);
    uint32_t child = map_get(children, key);
    if (child == MAP_ABSENT) {
        struct profile_node row = {*node, state_frame(profile, *node, state),
                                   profile->nodes.items[*node].thread};
        child = (uint32_t)profile->nodes.count;
        if (row.frame == PROFILE_NONE || ARRAY_PUSH(&profile->nodes, row) < 0 ||
            map_put(children, key, child) < 0)
            return -ENOMEM;
    }
    *node = child;
    return 0;
}

static int weigh_by_wall(struct profile *profile)
{
    AUTO(map_deinit) struct map children = {0};
    ARRAY_EACH (portion, &profile->portions) {
        if (enter_state(profile, &children, &portion->node, portion->state) < 0)
            return -ENOMEM;
        if (portion->state != STATE_RUNNING)
            profile->nodes.items[portion->node].self_ns += portion->time_ns;
    }
    ARRAY_EACH (wait, &profile->waits)
        if (enter_state(profile, &children, &wait->node, wait->state) < 0)
            return -ENOMEM;
    return 0;
}

/* The heap. */

static int weigh_by_heap(struct profile *profile)
{
    struct profile_recording *recording = &profile->recording;
    recording->unit = UNIT_BYTES;
    recording->hidden_ns = 0;
    ARRAY_EACH (node, &profile->nodes)
        node->self_ns = 0;
    ARRAY_EACH (site, &profile->heap_sites)
        profile->nodes.items[site->node].self_ns += site_bytes(profile, site);
    profile->samples.count = profile->portions.count = profile->waits.count = 0;
    uint64_t interval = recording->heap_interval_bytes;
    ARRAY_EACH (allocation, &profile->allocations) {
        uint64_t periods = MIN((allocation->weight_bytes + interval / 2) / interval, UINT32_MAX);
        struct profile_sample sample = {allocation->time_ns, allocation->node, (uint32_t)periods};
        if (!(recording->weighing == WEIGH_HEAP_ALLOCATED ? allocation->age_ns
                                                          : allocation->freed_ns) &&
            ARRAY_PUSH(&profile->samples, sample) < 0)
            return -ENOMEM;
    }
    return 0;
}

int metric_apply(struct profile *profile)
{
    struct profile_recording *recording = &profile->recording;
    enum profile_weighing weighing = metric_chosen(profile);
    if (recording->reweighed || weighing == WEIGH_CPU)
        return 0;
    recording->cpu_ns = profile_weight_before_selection(profile);
    recording->reweighed = true;
    recording->metric = string_pool_intern(&profile->strings, names[weighing - WEIGH_CPU]);
    int result = weighing == WEIGH_WALL ? weigh_by_wall(profile) : weigh_by_heap(profile);
    profile_sum_totals(profile);
    return result ?: profile->strings.failure;
}
