/* Usage: large_profile STACKS [THREADS] > FILE
 * Writes a snapshot with that many distinct stacks: seeded walks, 12 to 28 calls deep, through a
 * call graph of 20,000 functions in which each has one usual callee and some rarer ones.
 *
 * With THREADS it is a wall recording of that many samples instead, with timestamps. The threads
 * take turns at requests, each of which is a marker, and one request is a burst. */
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/format/format.h"

#define FUNCTIONS 20000
#define THREADS 4
#define MIN_DEPTH 12
#define MAX_DEPTH 28
#define CALLEES 8
#define PERIOD_NS UINT64_C(4000000)
#define REQUEST_SAMPLES 5
#define BURST_SAMPLES 40
#define BURST_FUNCTION 1

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void add_tables(struct profile *profile, int32_t threads)
{
    struct string_pool *strings = &profile->strings;
    uint32_t program = string_pool_intern(strings, "synthetic");
    require(ARRAY_PUSH(&profile->processes, (struct profile_process){1, .name = program}) == 0);
    require(ARRAY_PUSH(&profile->modules, (struct profile_module){program}) == 0);
    for (int32_t tid = 1; tid <= threads; tid++)
        require(ARRAY_PUSH(&profile->threads, (struct profile_thread){0, tid, program}) == 0);
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        char name[64];
        snprintf(name, sizeof name, "package%u::function%u", i % 97, i);
        struct profile_function function = {string_pool_intern(strings, name)};
        struct profile_frame frame = {0x1000 + 64 * i, 0,
                                      profile_intern_function(profile, &function), 1, PROFILE_NONE};
        require(profile_intern_named_frame(profile, &frame) == i);
    }
}

static uint32_t add_stack(struct profile *profile, uint32_t thread, uint32_t frame)
{
    uint32_t node = PROFILE_NONE;
    for (long depth = MIN_DEPTH + random() % (MAX_DEPTH - MIN_DEPTH + 1); depth; depth--) {
        node = profile_intern_node(profile, thread, node, frame);
        require(node != PROFILE_NONE);
        uint32_t call[] = {frame, random() % 10 ? 0 : (uint32_t)(random() % CALLEES)};
        frame = (uint32_t)(hash_bytes(call, sizeof call) % FUNCTIONS);
    }
    profile->threads.items[thread].kernel_ns += PERIOD_NS;
    profile->recording.sample_count++;
    profile->nodes.items[node].self_ns += PERIOD_NS;
    return node;
}

static void add_distinct_stacks(struct profile *profile, long count)
{
    while (count > 0) {
        uint32_t node = add_stack(profile, (uint32_t)(random() % THREADS), 0);
        count -= profile->nodes.items[node].self_ns == PERIOD_NS;
    }
    profile->recording.duration_ns = profile->recording.sample_count * PERIOD_NS / THREADS;
}

static void add_requests(struct profile *profile, uint64_t samples)
{
    uint64_t threads = profile->threads.count, *now_ns = &profile->recording.duration_ns;
    uint32_t name = string_pool_intern(&profile->strings, "request");
    profile->recording.mode = MODE_WALL;
    for (uint64_t turn = 0, turns = samples / REQUEST_SAMPLES; turn < turns; turn++) {
        bool burst = turn == turns / 2;
        uint32_t thread = (uint32_t)(turn % threads);
        struct profile_marker marker = {*now_ns, 0, thread, name, PROFILE_NONE, MARKER_INTERVAL};
        for (int left = burst ? BURST_SAMPLES : REQUEST_SAMPLES; left; left--) {
            uint32_t node = add_stack(profile, thread, burst ? BURST_FUNCTION : 0);
            require(ARRAY_PUSH(&profile->samples,
                               (struct profile_sample){ *now_ns += PERIOD_NS, node, 1}) == 0);
        }
        marker.duration_ns = *now_ns - marker.time_ns;
        uint64_t rest_ns = MIN(threads - 1, turns - turn) * REQUEST_SAMPLES * PERIOD_NS;
        struct profile_wait wait = {*now_ns, rest_ns,
                                    profile_intern_node(profile, thread, PROFILE_NONE, 0),
                                    .state = STATE_BLOCKED};
        require(ARRAY_PUSH(&profile->markers, marker) == 0 &&
                ARRAY_PUSH(&profile->waits, wait) == 0);
        require(ARRAY_PUSH(&profile->portions,
                           (struct profile_portion){wait.node, 0, wait.state, rest_ns}) == 0);
    }
}

int main(int argc, char **argv)
{
    require(argc == 2 || argc == 3);
    AUTO(profile_deinit) struct profile profile = {.recording.period_ns = PERIOD_NS};
    long count = strtol(argv[1], NULL, 10);
    add_tables(&profile, argc == 3 ? (int32_t)strtol(argv[2], NULL, 10) : THREADS);
    if (argc == 3)
        add_requests(&profile, (uint64_t)count);
    else
        add_distinct_stacks(&profile, count);
    profile_sum_totals(&profile);

    const struct format *format;
    AUTO(output_file_deinit) struct output_file file = {0};
    return format_choose("msgpack", NULL, &format, NULL) ||
           format_open(format, &file, NULL, NULL) ||
           format_save(format, &file, &profile, NULL, NULL);
}
