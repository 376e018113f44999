#include "tests/unit/unit.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/protocol/wire.h"

/* NOLINTNEXTLINE(misc-no-recursion): `levels` bounds it */
static json_t *random_value(uint64_t *seed, int levels)
{
    char text[300];
    size_t length = random_below(seed, sizeof text), count = random_below(seed, 5) * 5 % 17;
    json_t *value;
    switch (random_below(seed, levels ? 7 : 5)) {
    case 0:
        return json_null();
    case 1:
        return json_boolean(length & 1);
    case 2:
        return json_integer((json_int_t)random_next(seed) >> length % 64);
    case 3:
        return json_real((double)length / 7);
    case 4:
        return json_stringn(memset(text, 'a', length), length);
    case 5:
        for (value = json_array(); count; count--)
            json_array_append_new(value, random_value(seed, levels - 1));
        return value;
    default:
        for (value = json_object(); count; count--) {
            snprintf(text, sizeof text, "key %zu", count);
            json_object_set_new(value, text, random_value(seed, levels - 1));
        }
        return value;
    }
}

static int scan_whole(const void *bytes, size_t count, size_t max_bytes)
{
    return wire_scan(&(struct wire_scanner){0}, bytes, count, max_bytes, NULL);
}

static void test_any_message_arrives_in_any_pieces(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        json_auto_t *sent = json_pack("{so}", "value", random_value(&seed, 3));
        AUTO(msgpack_sbuffer_destroy) msgpack_sbuffer out = {0};
        assert_int_equal(wire_encode(&out, sent), 0);
        size_t length = out.size, arrived = 0;
        assert_int_equal(wire_encode(&out, sent), 0);
        assert_int_equal(scan_whole(out.data, out.size, length - 1), -EMSGSIZE);

        struct wire_scanner scanner = {0};
        while (arrived < length) {
            arrived += random_below(&seed, length / 4 + 2);
            assert_int_equal(wire_scan(&scanner, (uint8_t *)out.data, arrived, length, NULL),
                             arrived >= length);
        }
        assert_int_equal(scanner.offset, length);
        struct wire_message message;
        assert_int_equal(wire_decode((uint8_t *)out.data, length, &message, NULL), 0);
        assert_true(json_equal(message.map, sent));
        json_decref(message.map);
    }
}

static void test_nesting_is_refused_one_past_the_limit(void **state)
{
    (void)state;
    const char deepest[] = "\x81\xa0\x91\x91\x91\x91\x91\x91\x91\x01";
    assert_int_equal(scan_whole(deepest, strlen(deepest), 100), 1);
    /* Before its length has arrived, and so also when that is too great. */
    const char deeper[] = "\x81\xa0\x91\x91\x91\x91\x91\x91\x91\xdd\xff\xff\xff\xff";
    assert_int_equal(scan_whole(deeper, strlen(deeper) - 4, 100), -EBADMSG);
    assert_int_equal(scan_whole(deeper, strlen(deeper), 100), -EBADMSG);
}

static void test_ambiguous_maps_are_refused(void **state)
{
    (void)state;
    struct wire_message message;
    const uint8_t repeated[] = {0x82, 0xa1, 'k', 1, 0xa1, 'k', 2}, nul[] = {0x81, 0xa2, 'k', 0, 1};
    assert_int_equal(wire_decode(repeated, sizeof repeated, &message, NULL), -EBADMSG);
    assert_int_equal(wire_decode(nul, sizeof nul, &message, NULL), -EBADMSG);
}

static void test_a_failure_keeps_its_code_and_becomes_utf8(void **state)
{
    (void)state;
    struct error error;
    json_auto_t *reply = wire_failure(-EADDRINUSE, "bad \xff name");
    assert_int_equal(wire_check_reply(reply, &error), -EADDRINUSE);
    assert_string_equal(error.message, "bad \uFFFD name");
    json_object_clear(reply);
    assert_int_equal(wire_check_reply(reply, &error), -EPROTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_message_arrives_in_any_pieces),
        cmocka_unit_test(test_nesting_is_refused_one_past_the_limit),
        cmocka_unit_test(test_ambiguous_maps_are_refused),
        cmocka_unit_test(test_a_failure_keeps_its_code_and_becomes_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
