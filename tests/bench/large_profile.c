/* Usage: large_profile STACKS > FILE
 * Writes a snapshot with that many distinct stacks: seeded walks, 12 to 28 calls deep, through a
 * call graph of 20,000 functions in which each has one usual callee and some rarer ones. */
#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/format/format.h"

#define FUNCTIONS 20000
#define THREADS 4
#define MIN_DEPTH 12
#define MAX_DEPTH 28
#define CALLEES 8
#define PERIOD_NS 4000000

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void add_tables(struct profile *profile)
{
    struct string_pool *strings = &profile->strings;
    uint32_t program = string_pool_intern(strings, "synthetic");
    require(ARRAY_PUSH(&profile->processes, (struct profile_process){1, .name = program}) == 0);
    require(ARRAY_PUSH(&profile->modules, (struct profile_module){program}) == 0);
    for (int32_t tid = 1; tid <= THREADS; tid++)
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

/* Whether the stack is a new one. */
static bool add_stack(struct profile *profile)
{
    uint32_t thread = (uint32_t)(random() % THREADS), node = PROFILE_NONE, frame = 0;
    for (long depth = MIN_DEPTH + random() % (MAX_DEPTH - MIN_DEPTH + 1); depth; depth--) {
        node = profile_intern_node(profile, thread, node, frame);
        require(node != PROFILE_NONE);
        uint32_t call[] = {frame, random() % 10 ? 0 : (uint32_t)(random() % CALLEES)};
        frame = (uint32_t)(hash_bytes(call, sizeof call) % FUNCTIONS);
    }
    profile->threads.items[thread].kernel_ns += PERIOD_NS;
    profile->recording.sample_count++;
    return (profile->nodes.items[node].self_ns += PERIOD_NS) == PERIOD_NS;
}

int main(int argc, char **argv)
{
    require(argc == 2);
    AUTO(profile_deinit) struct profile profile = {.recording.period_ns = PERIOD_NS};
    add_tables(&profile);
    for (long left = strtol(argv[1], NULL, 10); left > 0;)
        left -= add_stack(&profile);
    profile.recording.duration_ns = profile.recording.sample_count * PERIOD_NS / THREADS;
    profile_sum_totals(&profile);

    const struct format *format;
    AUTO(output_file_deinit) struct output_file file = {0};
    return format_choose("msgpack", NULL, &format, NULL) ||
           format_open(format, &file, NULL, NULL) ||
           format_save(format, &file, &profile, NULL, NULL);
}
