#include "common/view/digest.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/profile/metric.h"
#include "common/view/relays.h"

#define IDLE_CORES 0.1
#define BUSY_CHILDREN_CORES 0.05
#define STARVED_PART 3
#define WORKING_PART 100 /* of its life, or of what the busiest does: see is_idle */
#define STRIPPED_PART 10 /* a file is pointed out from one part in so many of the stacks */

static void judge_load(struct digest *digest, const struct profile_recording *recording)
{
    if (recording->imported || !recording->duration_ns)
        return;
    double duration_ns = (double)recording->duration_ns;
    digest->cores = (double)digest->ledger.kernel_ns / duration_ns;
    digest->children_busy = recording->children_ns > digest->ledger.kernel_ns &&
                            (double)recording->children_ns / duration_ns >= BUSY_CHILDREN_CORES;
    bool little = digest->cores < IDLE_CORES && !digest->children_busy && !recording->selection &&
                  recording->mode == MODE_CPU && !recording->heap_interval_bytes;
    digest->starved = little && recording->queued_ns >= recording->duration_ns / STARVED_PART;
    digest->mostly_idle = little && !digest->starved;
}

static void survey_tree(struct digest *digest)
{
    const struct call_tree *tree = &digest->tree;
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        if (!node->self || profile_is_unsampled(tree->profile, node->function))
            continue;
        digest->stacks += node->self;
        digest->named += call_tree_function(tree, i)->kind == FUNCTION_UNNAMED ? 0 : node->self;
    }
}

static int find_stripped_module(struct digest *digest)
{
    const struct call_tree *tree = &digest->tree;
    const struct profile *profile = tree->profile;
    AUTO_FREE uint64_t *weights = calloc(profile->modules.count + 1, sizeof *weights);
    if (!weights)
        return -ENOMEM;
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        const struct profile_function *function = call_tree_function(tree, i);
        if (function->kind == FUNCTION_UNNAMED && function->module != PROFILE_NONE)
            weights[function->module] += tree->nodes.items[i].self;
    }
    digest->stripped_module = PROFILE_NONE;
    for (uint32_t i = 0; i < profile->modules.count; i++)
        if (weights[i] > digest->stripped && weights[i] > digest->stacks / STRIPPED_PART &&
            profile->modules.items[i].build_id && *profile_module_name(profile, i) != '[') {
            digest->stripped_module = i;
            digest->stripped = weights[i];
        }
    return 0;
}

static int rank_functions(struct digest *digest, struct totals *totals)
{
    AUTO_FREE bool *relays = relays_find(&digest->tree);
    if (!relays)
        return -ENOMEM;
    ARRAY_EACH (row, &totals->rows)
        if (row->self && digest->self_count < DIGEST_FUNCTIONS)
            digest->by_self[digest->self_count++] = *row;
    totals_sort(totals, CALLS_BY_TOTAL);
    ARRAY_EACH (row, &totals->rows)
        if (!relays[row->function] && !metric_is_state(totals->profile, row->function) &&
            digest->total_count < DIGEST_FUNCTIONS)
            digest->by_total[digest->total_count++] = *row;
    return 0;
}

static bool works(const struct thread_total *row)
{
    return row->state_ns[STATE_RUNNING] + row->state_ns[STATE_RUNNABLE] >
           row->weight / WORKING_PART;
}

static bool is_idle(const struct thread_total *row, const struct thread_total *busiest)
{
    return row->weight && !works(row) &&
           row->state_ns[STATE_RUNNING] < busiest->state_ns[STATE_RUNNING] / WORKING_PART;
}

/* Where no thread works, as in a deadlock, all of them are the story. */
static int leave_out_idle_threads(struct digest *digest, const struct profile **profile)
{
    const struct profile *all = *profile;
    const struct thread_total *busiest = digest->threads.rows.items;
    if (metric_chosen(all) != WEIGH_WALL || !all->nodes.count || !works(busiest))
        return 0;
    AUTO_FREE bool *idle = calloc(all->threads.count, sizeof *idle);
    if (!idle)
        return -ENOMEM;
    ARRAY_EACH (row, &digest->threads.rows)
        digest->idle_count += idle[row->thread] = is_idle(row, busiest);
    if (!digest->idle_count)
        return 0;
    struct profile *working = &digest->working;
    *working = *all;
    working->nodes = (typeof(working->nodes)){0};
    if (ARRAY_RESERVE(&working->nodes, all->nodes.count) < 0)
        return -ENOMEM;
    ARRAY_EACH (node, &all->nodes) {
        struct profile_node *copy = &working->nodes.items[working->nodes.count++];
        *copy = *node;
        if (idle[node->thread])
            copy->self_ns = copy->total_ns = 0;
    }
    *profile = working;
    return 0;
}

static int find_tree(struct digest *digest, const struct profile *profile,
                     const struct call_tree *known)
{
    digest->borrows_tree = known->profile == profile && known->nodes.count;
    if (!digest->borrows_tree)
        return call_tree_init(&digest->tree, profile, (struct call_tree_options){0});
    digest->tree = *known;
    return 0;
}

int digest_init(struct digest *digest, const struct profile *profile, const struct call_tree *known)
{
    *digest = (struct digest){0};
    AUTO(totals_deinit) struct totals totals = {0};
    if (ledger_init(&digest->ledger, profile, ledger_sampled_ns(profile)) < 0 ||
        thread_totals_init(&digest->threads, profile) < 0 ||
        leave_out_idle_threads(digest, &profile) < 0 ||
        totals_init(&totals, profile, TOTALS_BY_FUNCTION) < 0 ||
        find_tree(digest, profile, known) < 0)
        return -ENOMEM;
    digest->whole = totals.whole;
    judge_load(digest, &profile->recording);
    survey_tree(digest);
    return rank_functions(digest, &totals) ?: find_stripped_module(digest) ?: hot_paths_find(&digest->paths, &digest->tree);
}

void digest_deinit(struct digest *digest)
{
    if (!digest->borrows_tree)
        call_tree_deinit(&digest->tree);
    ARRAY_FREE(&digest->working.nodes);
    ledger_deinit(&digest->ledger);
    thread_totals_deinit(&digest->threads);
}
