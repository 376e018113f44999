#include "tests/unit/unit.h"

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/server/connection.h"

enum {
    ALICE = 61001,
    BOB = 61002
};

static void add(struct connections *all, struct connection *connection, uid_t uid, size_t bytes)
{
    const struct connection *newest = TAILQ_FIRST(&all->list);
    *connection = (struct connection){.state = CONNECTION_WRITING,
                                      .since_ns = newest ? newest->since_ns + 1 : 0,
                                      .call = {.who.uid = uid, .snapshot.size = bytes}};
    TAILQ_INSERT_HEAD(&all->list, connection, link);
}

static void test_the_rate_allows_a_burst_and_then_a_steady_pace(void **state)
{
    (void)state;
    struct quota_rate rate = {0};
    uint64_t now_ns = 1000 * NS_PER_S;
    for (int i = 0; i < QUOTA_REQUEST_BURST; i++)
        assert_true(quota_allow_request(&rate, now_ns));
    for (int i = 0; i < 10 * QUOTA_REQUEST_BURST; i++)
        assert_true(quota_allow_request(&rate, now_ns += NS_PER_S / QUOTA_REQUESTS_PER_S));
    assert_false(quota_allow_request(&rate, now_ns));
}

static void test_a_full_server_displaces_only_ones_own_and_admits_root(void **state)
{
    (void)state;
    struct connections all = {TAILQ_HEAD_INITIALIZER(all.list)};
    AUTO_FREE struct connection *each = calloc(QUOTA_CONNECTIONS, sizeof *each);
    struct connection *evicted;
    struct credentials alice = {.uid = ALICE}, bob = {.uid = BOB}, root = {0};
    size_t count = 0;
    while (count < QUOTA_USER_CONNECTIONS)
        add(&all, &each[count++], ALICE, 0);
    assert_false(quota_allow_connection(&all, &alice, &evicted));
    assert_true(quota_allow_connection(&all, &bob, &evicted) && !evicted);
    each[5].state = each[9].state = CONNECTION_READING;
    for (; count < QUOTA_CONNECTIONS; count++)
        add(&all, &each[count], BOB + count, 0);
    assert_true(quota_allow_connection(&all, &alice, &evicted) && evicted == &each[5]);
    assert_false(quota_allow_connection(&all, &bob, &evicted));
    assert_true(quota_allow_connection(&all, &root, &evicted) && !evicted);
}

static void test_the_user_who_holds_most_loses_their_oldest(void **state)
{
    (void)state;
    struct connections all = {TAILQ_HEAD_INITIALIZER(all.list), .queue_bytes = 100};
    struct connection each[4];
    add(&all, &each[0], BOB, 40);
    add(&all, &each[1], ALICE, 30);
    add(&all, &each[2], ALICE, 30);
    assert_null(quota_find_excess(&all, &each[2]));
    add(&all, &each[3], BOB, 1);
    assert_ptr_equal(quota_find_excess(&all, &each[3]), &each[1]);
}

static void test_the_newest_snapshot_is_sent_whatever_its_size(void **state)
{
    (void)state;
    struct connections all = {TAILQ_HEAD_INITIALIZER(all.list), .queue_bytes = 100};
    struct connection only;
    add(&all, &only, ALICE, 1000);
    assert_null(quota_find_excess(&all, &only));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_rate_allows_a_burst_and_then_a_steady_pace),
        cmocka_unit_test(test_a_full_server_displaces_only_ones_own_and_admits_root),
        cmocka_unit_test(test_the_user_who_holds_most_loses_their_oldest),
        cmocka_unit_test(test_the_newest_snapshot_is_sent_whatever_its_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
