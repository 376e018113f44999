/* Seeded properties: every metric under every selection, through snapshots and merging, against a
 * plain list of events in which a function is a letter and a stack a word. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/filter.h"
#include "common/profile/ledger.h"
#include "common/profile/merge.h"
#include "common/profile/metric.h"
#include "common/profile/snapshot.h"
#include "common/profile/totals.h"

#define ROUNDS 600
#define EVENTS 80
#define MAX_DEPTH 4
#define PERIOD 10
#define WINDOW_NS 1000
#define START_NS 5000000

enum kind {
    RUNS,
    WAITS,
    ALLOCATES,
    MARKS,
    KINDS
};

struct event {
    enum kind kind;
    char calls[MAX_DEPTH + 1];
    uint32_t thread, labels;
    uint64_t time_ns, weight, freed_ns;
};

/* The sets: none, {x=1}, {x=2}, {x=1, y=1}. */
static const struct {
    uint32_t rest;
    const char *key, *value;
} labels[] = {{0, "x", "1"}, {0, "x", "2"}, {1, "y", "1"}};
static const struct {
    const char *patterns[2];
    unsigned sets;
} label_choices[] = {
    {{NULL}, 0xf}, {{"x=1"}, 0xa}, {{"x"}, 0xe}, {{"x=2", "x=1"}, 0xe}, {{"x=*", "y=1"}, 0x8}};
static const char *const metrics[] = {"cpu", "wall", "heap-live", "heap-allocated"};
static const char *const letters[] = {"a", "b", "c", "d"};

#define PUSH(table, ...) assert_int_equal(ARRAY_PUSH(&profile->table, __VA_ARGS__), 0)

static void record(struct profile *profile, const struct event *event, uint64_t shift_ns)
{
    uint32_t node = PROFILE_NONE;
    for (const char *call = event->calls; *call; call++)
        node = profile_intern_node(
            profile, event->thread, node,
            profile_intern_label(profile, letters[*call - 'a'], FUNCTION_NAMED));
    uint64_t time_ns = event->time_ns - shift_ns, weight = event->weight,
             live = event->freed_ns ? 0 : weight;
    if (event->kind == RUNS) {
        profile->nodes.items[node].self_ns += weight;
        PUSH(samples, (struct profile_sample){time_ns, node, weight / PERIOD, event->labels});
    } else if (event->kind == WAITS) {
        PUSH(waits, (struct profile_wait){time_ns, weight, node, event->labels, STATE_BLOCKED});
    } else if (event->kind == ALLOCATES) {
        PUSH(allocations, (struct profile_allocation){
                              time_ns, live ? 0 : event->freed_ns - shift_ns, 1, weight, node});
        PUSH(heap_sites, (struct profile_heap_site){node, weight, weight, live, live});
    } else {
        PUSH(markers, (struct profile_marker){time_ns, 0, event->thread, 0, node});
    }
    if (event->kind == WAITS || (event->kind == RUNS && event->labels))
        PUSH(portions, (struct profile_portion){
                           node, event->labels,
                           event->kind == WAITS ? STATE_BLOCKED : STATE_RUNNING, weight});
}

/* Only the last window leaves allocations live. */
static void generate_window(struct profile *profile, struct event *events, uint64_t window,
                            uint64_t *seed)
{
    uint64_t shift_ns = window * WINDOW_NS;
    *profile = (struct profile){.recording = {.start_unix_ns = START_NS + shift_ns,
                                              .period_ns = PERIOD,
                                              .duration_ns = WINDOW_NS,
                                              .mode = MODE_WALL,
                                              .heap_interval_bytes = PERIOD}};
    PUSH(processes, (struct profile_process){1});
    for (int32_t tid = 1; tid <= 2; tid++)
        PUSH(threads, (struct profile_thread){0, tid});
    for (size_t i = 0; i < LENGTH(labels); i++)
        PUSH(labels, (struct profile_label){
                         labels[i].rest, string_pool_intern(&profile->strings, labels[i].key),
                         string_pool_intern(&profile->strings, labels[i].value)});
    for (struct event *event = events; event < events + EVENTS / 2; event++) {
        *event = (struct event){random_below(seed, KINDS),
                                "",
                                random_below(seed, 2),
                                random_below(seed, LENGTH(labels) + 1),
                                shift_ns + random_below(seed, WINDOW_NS / 2),
                                PERIOD * (1 + random_below(seed, 40))};
        for (size_t i = 1 + random_below(seed, MAX_DEPTH); i-- > 0;)
            event->calls[i] = (char)('a' + random_below(seed, LENGTH(letters)));
        if (!window || random_below(seed, 2))
            event->freed_ns = event->time_ns + event->weight;
        record(profile, event, shift_ns);
    }
    profile_sum_totals(profile);
}

static int write_chunk(void *stream, const char *bytes, size_t length)
{
    return fwrite(bytes, 1, length, stream) == length ? 0 : -1;
}

static void save_and_open(struct profile *profile)
{
    AUTO_FREE char *bytes = NULL;
    size_t length;
    FILE *stream = open_memstream(&bytes, &length);
    assert_int_equal(snapshot_encode(profile, write_chunk, stream), 0);
    fclose(stream);
    profile_deinit(profile);
    assert_int_equal(snapshot_decode(profile, bytes, length, NULL), 0);
}

static void generate(struct profile *profile, struct event *events, uint64_t *seed)
{
    AUTO(merger_deinit) struct merger merger = {.consecutive = true};
    for (uint64_t window = 0; window < 2; window++) {
        AUTO(profile_deinit) struct profile part;
        generate_window(&part, events + window * EVENTS / 2, window, seed);
        assert_int_equal(merger_add(&merger, &part, NULL), 0);
    }
    assert_int_equal(merger_finish(&merger, profile, NULL), 0);
    save_and_open(profile);
}

struct choice {
    struct filter filter;
    enum profile_weighing weighing;
    uint64_t since_ns, until_ns;
    unsigned sets;
};

static struct choice choose(uint64_t *seed)
{
    struct choice choice = {.weighing = WEIGH_CPU + random_below(seed, LENGTH(metrics)),
                            .until_ns = UINT64_MAX};
    struct filter *filter = &choice.filter;
    *filter = (struct filter){.threads = {{"2"}, random_below(seed, 2)},
                              .focus = {{letters[random_below(seed, 2)]}, random_below(seed, 2)},
                              .exclude = {{"d"}, random_below(seed, 2)},
                              .label_frames = random_below(seed, 3) == 0};
    if (random_below(seed, 2)) {
        choice.since_ns = random_below(seed, WINDOW_NS);
        choice.until_ns = choice.since_ns + 1 + random_below(seed, WINDOW_NS);
        filter->since =
            (struct moment){.kind = MOMENT_AFTER_START, .ns = choice.since_ns, .text = "+"};
        filter->until =
            (struct moment){.kind = MOMENT_AFTER_START, .ns = choice.until_ns, .text = "+"};
    }
    size_t labelled =
        choice.weighing < WEIGH_HEAP_LIVE ? random_below(seed, LENGTH(label_choices)) : 0;
    for (size_t i = 0; i < 2 && label_choices[labelled].patterns[i]; i++)
        patterns_add(label_choices[labelled].patterns[i], &filter->labels, NULL);
    choice.sets = label_choices[labelled].sets;
    return choice;
}

static uint64_t plain_weight(const struct choice *choice, const struct event *event)
{
    const struct filter *filter = &choice->filter;
    if ((filter->threads.count && event->thread != 1) || !(choice->sets >> event->labels & 1) ||
        (filter->focus.count && !strstr(event->calls, filter->focus.items[0])))
        return 0;
    uint64_t first = MAX(event->time_ns, choice->since_ns),
             end = MIN(event->time_ns + event->weight, choice->until_ns);
    if (event->kind == WAITS)
        return choice->weighing == WEIGH_WALL && end > first ? end - first : 0;
    bool live = !event->freed_ns || event->freed_ns >= choice->until_ns;
    bool counts = event->kind == RUNS
                      ? choice->weighing < WEIGH_HEAP_LIVE
                      : event->kind == ALLOCATES && (choice->weighing == WEIGH_HEAP_ALLOCATED ||
                                                     (choice->weighing == WEIGH_HEAP_LIVE && live));
    return counts && event->time_ns >= choice->since_ns && event->time_ns < choice->until_ns
               ? event->weight
               : 0;
}

static bool passes_through(const struct choice *choice, const struct event *event, const char *name)
{
    size_t kept = choice->filter.exclude.count ? strcspn(event->calls, "d") : strlen(event->calls);
    if (strchr(name, '='))
        return event->kind != ALLOCATES && (name[0] == 'y'   ? event->labels == 3
                                            : name[2] == '1' ? event->labels % 2
                                                             : event->labels == 2);
    if (strcmp(name, FILTER_EXCLUDED) == 0)
        return !kept && !(choice->filter.label_frames && event->labels && event->kind != ALLOCATES);

    return memchr(event->calls, *name, kept) != NULL;
}

static void assert_matches(const struct profile *profile, const struct choice *choice,
                           const struct event *events)
{
    AUTO(totals_deinit) struct totals totals;
    assert_int_equal(totals_init(&totals, profile, TOTALS_BY_NAME), 0);
    uint64_t whole = 0, waited = 0, cpu_ns = 0, marker_count = 0;
    for (const struct event *event = events; event < events + EVENTS; event++) {
        bool chosen = !choice->filter.threads.count || event->thread == 1;
        whole += plain_weight(choice, event);
        waited += event->kind == WAITS ? plain_weight(choice, event) : 0;
        cpu_ns += chosen && event->kind == RUNS ? event->weight : 0;
        marker_count += chosen && event->kind == MARKS && event->time_ns >= choice->since_ns &&
                        event->time_ns < choice->until_ns;
    }
    assert_int_equal(totals.whole, whole);
    assert_int_equal(ledger_sampled_ns(profile), cpu_ns);
    assert_int_equal(profile->markers.count, marker_count);
    ARRAY_EACH (row, &totals.rows) {
        if (metric_is_state(profile, row->function)) {
            waited -= row->self;
            continue;
        }
        uint64_t total = 0;
        for (const struct event *event = events; event < events + EVENTS; event++)
            if (passes_through(choice, event, profile_function_name(profile, row->function)))
                total += plain_weight(choice, event);
        assert_int_equal(row->total, total);
    }
    assert_int_equal(waited, 0);
}

static void selections_match_the_plain_list(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        AUTO(profile_deinit) struct profile profile;
        struct event events[EVENTS];
        generate(&profile, events, &seed);
        struct choice choice = choose(&seed);
        const char *metric = metrics[choice.weighing - WEIGH_CPU];
        choice.filter.keeps_metrics = round % 2;
        assert_int_equal(metric_choose(&profile, metric, NULL), 0);
        assert_int_equal(filter_apply(&choice.filter, &profile, NULL), 0);
        if (choice.filter.keeps_metrics) {
            save_and_open(&profile);
            assert_int_equal(metric_choose(&profile, metric, NULL) ?: metric_apply(&profile), 0);
        }
        assert_matches(&profile, &choice, events);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(selections_match_the_plain_list)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
