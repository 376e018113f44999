#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/import.h"
#include "common/format/pprof_message.h"
#include "common/format/pprof_split.h"

#define LEAVES 20

struct receiver {
    struct pprof_split split;
    uint64_t by_leaf[LEAVES];
    size_t pieces;
};

static void keep_none(void *context, struct pprof_label *labels, size_t count)
{
    (void)context, (void)labels, (void)count;
}

static int receive(void *context, const void *bytes, size_t length, uint64_t time_unix_ns)
{
    struct receiver *receiver = context;
    assert_true(length <= receiver->split.max_bytes);
    assert_int_equal(time_unix_ns, receiver->split.time_unix_ns + receiver->pieces++ * NS_PER_MS);
    AUTO(pprof_message_deinit) struct pprof_message message;
    assert_int_equal(pprof_message_init(&message, bytes, length), 0);
    assert_int_equal(message.header->time_nanos, time_unix_ns);
    size_t count = 0;
    for (Pprof__Sample *sample; pprof_message_next(&message, &sample) > 0; count++)
        assert_in_range(sample->n_location_id, 1, receiver->split.max_depth);
    assert_in_range(count, 1, receiver->split.max_samples);

    AUTO(profile_deinit) struct profile piece = {0};
    struct error error;
    assert_int_equal(
        import_bytes(&piece, bytes, length, &(struct import_options){0}, &error, &error), 0);
    ARRAY_EACH (node, &piece.nodes) {
        const char *name = profile_text(&piece, profile_frame_function(&piece, node->frame)->name);
        assert_true(strlen(name) <= receiver->split.max_text_bytes);
        if (node->self_ns)
            receiver->by_leaf[strtoul(name + 1, NULL, 10)] += node->self_ns;
    }
    return 0;
}

static void make_profile(uint64_t *seed, struct profile *profile, uint64_t *by_leaf)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    for (uint64_t stacks = 1 + random_below(seed, 150); stacks--;) {
        for (uint64_t depth = random_below(seed, 1 + random_below(seed, 80)); depth--;)
            fprintf(stream, "f%0*d;", (int)random_below(seed, 2) * 90, (int)random_below(seed, 50));
        int leaf = (int)random_below(seed, LEAVES), count = 1 + (int)random_below(seed, 1000);
        fprintf(stream, "l%d %d\n", leaf, count);
        by_leaf[leaf] += (uint64_t)count * NS_PER_MS;
    }
    fclose(stream);
    struct error error;
    assert_int_equal(import_bytes(profile, text, length, &(struct import_options){.rate_hz = 1000},
                                  &error, &error),
                     0);
}

static void pieces_keep_to_any_limits_and_each_leaf_its_time(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        AUTO(profile_deinit) struct profile profile = {0};
        uint64_t by_leaf[LEAVES] = {0};
        make_profile(&seed, &profile, by_leaf);
        struct receiver receiver = {{.time_unix_ns = NS_PER_S, keep_none, receive, &receiver}};
        receiver.split.max_bytes = 1536 + random_below(&seed, 8000);
        receiver.split.max_samples = 1 + random_below(&seed, 100);
        receiver.split.max_depth = 1 + random_below(&seed, 80);
        receiver.split.max_text_bytes = 64;
        assert_int_equal(pprof_split(&receiver.split, &profile), 0);
        assert_memory_equal(receiver.by_leaf, by_leaf, sizeof by_leaf);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_keep_to_any_limits_and_each_leaf_its_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
