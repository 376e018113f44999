#include "daemon/http/tallies.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/ledger.h"
#include "common/profile/merge.h"
#include "common/profile/references.h"

#define MAX_HEAP_BYTES (8 << 20)

void tallies_init(struct tallies *tallies)
{
    *tallies = (struct tallies){PTHREAD_MUTEX_INITIALIZER};
}

void tallies_deinit(struct tallies *tallies)
{
    ARRAY_EACH (tally, &tallies->list)
        profile_deinit(&tally->heap);
    ARRAY_FREE(&tallies->list);
}

static struct tally *find(struct tallies *tallies, const char *service)
{
    ARRAY_EACH (tally, &tallies->list)
        if (strcmp(tally->service, service) == 0)
            return tally;
    return NULL;
}

int tallies_keep_only_heap(struct profile *profile)
{
    AUTO_FREE uint32_t *marks = calloc(profile->nodes.count + 1, sizeof *marks);
    if (!marks)
        return -ENOMEM;
    for (enum table_id id = 0; id < TABLE_COUNT; id++)
        if (id != TABLE_MODULES && id != TABLE_FUNCTIONS && id != TABLE_FRAMES &&
            id != TABLE_NODES && id != TABLE_HEAP_SITES)
            snapshot_rows(profile, &snapshot_tables[id])->count = 0;
    references_mark(profile, TABLE_NODES, marks);
    struct profile_node *nodes = profile->nodes.items;
    for (size_t i = profile->nodes.count; i-- > 0;)
        if (marks[i] && nodes[i].parent != PROFILE_NONE)
            marks[nodes[i].parent] = 1;
    references_keep_marked(profile, TABLE_NODES, marks);
    ARRAY_EACH (node, &profile->nodes)
        *node = (struct profile_node){node->parent, node->frame};
    profile->recording.sample_count = profile->recording.children_ns = 0;
    return ARRAY_PUSH(&profile->processes, (struct profile_process){0})
               ?: ARRAY_PUSH(&profile->threads, (struct profile_thread){0});
}

static void add_heap(struct profile *heap, const struct profile *window)
{
    AUTO(profile_deinit) struct profile part = {0};
    AUTO(merger_deinit) struct merger merger = {.consecutive = true};
    int result = profile_copy(&part, window);
    ARRAY_EACH (site, &part.heap_sites)
        site->live_bytes = site->live_count = 0;
    ARRAY_KEEP(site, &part.heap_sites, site->allocated_bytes);
    result = result ?: tallies_keep_only_heap(&part);
    if (result == 0 && heap->threads.count && profile_bytes(heap) < MAX_HEAP_BYTES)
        result = merger_add(&merger, heap, NULL);
    result = result ?: merger_add(&merger, &part, NULL);
    profile_deinit(heap);
    *heap = (struct profile){0};
    if (result == 0)
        merger_finish(&merger, heap, NULL);
}

void tallies_add(struct tallies *tallies, const char *service, const struct profile *window,
                 bool with_heap)
{
    AUTO(ledger_deinit) struct ledger ledger = {0};
    ledger_init(&ledger, window, ledger_sampled_ns(window));
    pthread_mutex_lock(&tallies->lock);
    struct tally *tally = find(tallies, service);
    if (!tally && ARRAY_PUSH(&tallies->list, (struct tally){0}) == 0) {
        tally = &tallies->list.items[tallies->list.count - 1];
        snprintf(tally->service, sizeof tally->service, "%s", service);
    }
    if (tally) {
        tally->sample_count += window->recording.sample_count;
        tally->whole_ns += ledger.sampled_ns - MIN(ledger.sampled_ns, ledger.truncated_ns);
        tally->truncated_ns += ledger.truncated_ns;
        tally->unsampled_ns += ledger.unsampled_ns;
        tally->until_unix_ns = window->recording.start_unix_ns + window->recording.duration_ns;
        if (with_heap && window->recording.heap_interval_bytes)
            add_heap(&tally->heap, window);
    }
    pthread_mutex_unlock(&tallies->lock);
}

int tallies_get(struct tallies *tallies, const char *service, bool with_heap, struct tally *copy)
{
    pthread_mutex_lock(&tallies->lock);
    const struct tally *tally = find(tallies, service);
    *copy = tally ? *tally : (struct tally){0};
    copy->heap = (struct profile){0};
    int result = tally && with_heap ? profile_copy(&copy->heap, &tally->heap) : 0;
    pthread_mutex_unlock(&tallies->lock);
    return result;
}
