#include "tests/unit/unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/push/spool.h"

#define BLOCK_BYTES 4096
#define SLOTS 64

struct scratch {
    char path[32];
    struct spool spool;
};

static int set_up(void **state)
{
    struct scratch *scratch = *state = malloc(sizeof *scratch);
    *scratch = (struct scratch){"/tmp/profd-spool-XXXXXX"};
    return mkdtemp(scratch->path) ? spool_open(&scratch->spool, scratch->path, NULL) : -1;
}

static int tear_down(void **state)
{
    AUTO_FREE struct scratch *scratch = *state;
    spool_drop_beyond(&scratch->spool, 0);
    spool_close(&scratch->spool);
    return rmdir(scratch->path);
}

static struct spool_entry *add(struct spool *spool, uint64_t time_ms, size_t length, bool on_disk)
{
    char *bytes = memset(malloc(length), (int)time_ms, length);
    struct spool_entry *entry = spool_entry_create(bytes, length, time_ms * NS_PER_MS);
    if (on_disk)
        assert_int_equal(spool_write(spool, entry, NULL), 0);
    spool_insert(spool, entry);
    return entry;
}

static void assert_holds(const struct spool *spool, const bool *held)
{
    const struct spool_entry *entry = TAILQ_FIRST(&spool->entries);
    size_t count = 0;
    for (uint64_t time_ms = 0; time_ms < SLOTS; time_ms++) {
        if (!held[time_ms])
            continue;
        AUTO_FREE char *bytes = NULL;
        assert_int_equal(spool_read(spool, entry, &bytes), 0);
        assert_int_equal(entry->time_unix_ms, time_ms);
        assert_int_equal(bytes[entry->length - 1], time_ms);
        entry = TAILQ_NEXT(entry, link);
        count++;
    }
    assert_int_equal(spool->count, count);
    assert_int_equal(spool->bytes, count * BLOCK_BYTES);
}

static void it_keeps_the_newest_in_order_through_restarts(void **state)
{
    struct scratch *scratch = *state;
    struct spool *spool = &scratch->spool;
    bool held[SLOTS] = {0};
    for (uint64_t step = 0, seed = 1; step < 200; step++) {
        uint64_t slot = random_below(&seed, SLOTS), action = random_below(&seed, 10);
        if (action == 0) {
            spool_close(spool);
            assert_int_equal(spool_open(spool, scratch->path, NULL), 0);
        } else if (action == 1) {
            spool_drop_before(spool, slot * NS_PER_MS);
            memset(held, 0, slot);
        } else if (action == 2) {
            spool_drop_beyond(spool, slot / 4 * BLOCK_BYTES);
            for (size_t i = SLOTS, kept = 0; i-- > 0;)
                held[i] = held[i] && kept++ < slot / 4;
        } else if (!held[slot]) {
            held[slot] = add(spool, slot, 1 + random_below(&seed, BLOCK_BYTES), true);
        }
        assert_holds(spool, held);
    }
}

static void memory_has_a_cap_of_its_own_and_a_parcel_on_its_way_stays(void **state)
{
    struct spool *spool = &((struct scratch *)*state)->spool;
    add(spool, 1, 1, true);
    struct spool_entry *sending = add(spool, 2, 1 << 20, false);
    sending->sending = true;
    for (int i = 0; i < 9; i++)
        add(spool, 3 + i, 1 << 20, false);
    assert_int_equal(spool_drop_beyond(spool, UINT64_MAX), 2);
    assert_int_equal(TAILQ_FIRST(&spool->entries)->time_unix_ms, 1);
    assert_int_equal(spool_drop_before(spool, UINT64_MAX), 8);
    assert_ptr_equal(TAILQ_FIRST(&spool->entries), sending);
    sending->sending = false;
}

static void a_second_daemon_is_kept_out(void **state)
{
    AUTO(spool_close) struct spool second;
    assert_int_equal(spool_open(&second, ((struct scratch *)*state)->path, NULL), -EBUSY);
}

static void a_removed_directory_is_made_again(void **state)
{
    struct scratch *scratch = *state;
    assert_int_equal(rmdir(scratch->path), 0);
    add(&scratch->spool, 1, 10, true);
    spool_close(&scratch->spool);
    assert_int_equal(spool_open(&scratch->spool, scratch->path, NULL), 0);
    assert_holds(&scratch->spool, (bool[SLOTS]){false, true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_keeps_the_newest_in_order_through_restarts, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(memory_has_a_cap_of_its_own_and_a_parcel_on_its_way_stays,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_second_daemon_is_kept_out, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_removed_directory_is_made_again, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
