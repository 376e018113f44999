#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "common/abi/ring.h"
#include "common/base/cleanup.h"
#include "tests/unit/unit.h"

struct numbered {
    struct ring_header header;
    uint64_t number;
    uint64_t words[];
};

static struct ring *new_ring(void)
{
    struct ring *ring = aligned_alloc(64, sizeof *ring);
    assert_non_null(ring);
    return memset(ring, 0, sizeof *ring);
}

static uint32_t bytes_for(uint64_t number)
{
    uint64_t seed = number;
    return sizeof(struct numbered) + 8 * random_below(&seed, number % 16 ? 64 : 30000);
}

static bool produce(struct ring *ring, uint64_t number)
{
    size_t room;
    struct numbered *record = ring_reserve(ring, &room);
    uint32_t bytes = bytes_for(number);
    if (room < bytes)
        return false;
    record->number = number;
    for (size_t i = 0; i < (bytes - sizeof *record) / 8; i++)
        record->words[i] = number + i;
    ring_commit(ring, &record->header, bytes);
    return true;
}

static bool consume(struct ring *ring, struct ring_reader *reader, uint64_t number)
{
    uint32_t bytes;
    const struct numbered *record = ring_peek(ring, reader, &bytes);
    assert_int_equal(reader->damage_count, 0);
    if (!record)
        return false;
    assert_int_equal(record->number, number);
    assert_int_equal(bytes, bytes_for(number));
    uint64_t wrong = 0;
    for (size_t i = 0; i < (bytes - sizeof *record) / 8; i++)
        wrong += record->words[i] != number + i;
    assert_int_equal(wrong, 0);
    ring_consume(ring, reader, bytes);
    return true;
}

static void records_arrive_whole_and_in_order(void **state)
{
    (void)state;
    AUTO_FREE struct ring *ring = new_ring();
    struct ring_reader reader = {0};
    uint64_t seed = 1, produced = 0, consumed = 0, refused = 0;
    for (int round = 0; round < 200; round++) {
        for (uint64_t n = random_below(&seed, 400); n > 0; n--) {
            bool stored = produce(ring, produced);
            assert_true(stored || consumed < produced); /* an empty ring takes anything */
            produced += stored;
            refused += !stored;
        }
        for (uint64_t n = random_below(&seed, 400); n > 0; n--)
            consumed += consume(ring, &reader, consumed);
    }
    while (consume(ring, &reader, consumed))
        consumed++;
    assert_int_equal(consumed, produced);
    assert_true(refused > 0);
}

static void a_ring_that_is_drained_stays_at_its_start(void **state)
{
    (void)state;
    AUTO_FREE struct ring *ring = new_ring();
    struct ring_reader reader = {0};
    for (uint64_t number = 0; number < 100; number++) {
        size_t room;
        assert_ptr_equal(ring_reserve(ring, &room), ring->data);
        assert_int_equal(room, RING_BYTES);
        assert_true(produce(ring, number));
        assert_true(consume(ring, &reader, number));
    }
}

enum {
    CONCURRENT_RECORDS = 20000
};

static void *produce_all(void *ring)
{
    for (uint64_t number = 0; number < CONCURRENT_RECORDS; number++)
        while (!produce(ring, number))
            sched_yield();
    return NULL;
}

static void two_threads_need_no_lock(void **state)
{
    (void)state;
    AUTO_FREE struct ring *ring = new_ring();
    struct ring_reader reader = {0};
    pthread_t producer;
    assert_int_equal(pthread_create(&producer, NULL, produce_all, ring), 0);
    for (uint64_t number = 0; number < CONCURRENT_RECORDS; number++)
        while (!consume(ring, &reader, number))
            sched_yield();
    pthread_join(producer, NULL);
    assert_false(consume(ring, &reader, CONCURRENT_RECORDS));
}

static void scribbles_lead_neither_side_out_of_the_ring(void **state)
{
    (void)state;
    AUTO_FREE struct ring *ring = new_ring();
    struct ring_reader reader = {0};
    uint64_t seed = 2;
    for (uint64_t round = 0; round < 3000; round++) {
        uint64_t *words = (uint64_t *)ring, value = random_next(&seed);
        words[random_below(&seed, 40)] = value >> random_below(&seed, 64);
        size_t room;
        char *place = ring_reserve(ring, &room);
        assert_true(place >= ring->data && room <= (size_t)(ring->data + RING_BYTES - place));
        produce(ring, round * 16 + 1);
        uint32_t bytes;
        for (const char *record; (record = ring_peek(ring, &reader, &bytes));
             ring_consume(ring, &reader, bytes))
            assert_true(record >= ring->data && record + bytes <= ring->data + RING_BYTES);
    }
    assert_true(reader.damage_count > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_arrive_whole_and_in_order),
        cmocka_unit_test(a_ring_that_is_drained_stays_at_its_start),
        cmocka_unit_test(two_threads_need_no_lock),
        cmocka_unit_test(scribbles_lead_neither_side_out_of_the_ring),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
