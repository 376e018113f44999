#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/options.h"

struct settings {
    bool flag;
    uint64_t duration_ns;
};

static const struct option_spec specs[] = {
    {"flag", 'f', NULL, option_flag, offsetof(struct settings, flag), "a flag"},
    {"duration", 'd', "TIME", option_duration, offsetof(struct settings, duration_ns), "a time"},
    {0},
};
static const struct option_group groups[] = {{specs}, {0}};

static uint64_t quantity(option_parser *parse, const char *text)
{
    uint64_t value = 0;
    int result = parse(text, &value, NULL);
    assert_int_equal(result, value ? 0 : -EINVAL);
    return value;
}

static void test_quantities_have_units(void **state)
{
    (void)state;
    assert_int_equal(quantity(option_duration, "10"), 10 * NS_PER_S);
    assert_int_equal(quantity(option_duration, "10s"), 10 * NS_PER_S);
    assert_int_equal(quantity(option_duration, "1.5m"), 90 * NS_PER_S);
    assert_int_equal(quantity(option_duration, "500ms"), 500 * NS_PER_MS);
    assert_int_equal(quantity(option_duration, ".3"), 300 * NS_PER_MS);
    assert_int_equal(quantity(option_duration, "1h30m"), 5400 * NS_PER_S);
    assert_int_equal(quantity(option_duration, "2 Hours"), 7200 * NS_PER_S);
    assert_int_equal(quantity(option_duration, "1.s"), NS_PER_S);
    assert_int_equal(quantity(option_duration, "0.0000001"), 100);
    assert_int_equal(quantity(option_size, "1.5G"), UINT64_C(3) << 29);
    assert_int_equal(quantity(option_size, "64mb"), 64 << 20);
}

static void test_what_is_no_quantity_is_refused(void **state)
{
    (void)state;
    static const char *const texts[] = {"",      "0",      "-1",  "+1",  "1h30",
                                        "s",     "nan",    "inf", "0x1", "1e3",
                                        "1.2.3", "1s ago", "1x",  ".",   "99999999999999999999"};
    for (size_t i = 0; i < LENGTH(texts); i++) {
        assert_int_equal(quantity(option_duration, texts[i]), 0);
        assert_int_equal(quantity(option_size, texts[i]), 0);
    }
}

static void test_numbers_do_not_wrap(void **state)
{
    (void)state;
    uint32_t number;
    assert_int_equal(option_count("4294967295", &number, NULL), 0);
    assert_int_equal(number, UINT32_MAX);
    assert_int_equal(option_count("4294967297", &number, NULL), -EINVAL);
    assert_int_equal(option_count("18446744073709551617", &number, NULL), -EINVAL);
    assert_int_equal(option_pid("2147483648", &number, NULL), -EINVAL);
}

static void test_options_end_at_an_operand_only_if_asked(void **state)
{
    (void)state;
    for (int in_order = 0; in_order < 2; in_order++) {
        char *argv[] = {"x", "-d1", "word", "--flag", NULL};
        struct settings settings = {0};
        struct operands operands;
        assert_int_equal(options_parse(groups, in_order, 4, argv, &settings, &operands, NULL),
                         OPTIONS_PARSED);
        assert_int_equal(settings.duration_ns, NS_PER_S);
        assert_int_equal(settings.flag, !in_order);
        assert_int_equal(operands.count, 1 + in_order);
        assert_string_equal(operands.items[0], "word");
        assert_null(operands.items[operands.count]);
    }
}

static void test_any_one_slip_resembles_the_name(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        char typed[16] = "shutdown", letter = (char)('a' + random_below(&seed, 26));
        size_t at = random_below(&seed, strlen(typed) - 1), rest = strlen(typed + at) + 1;
        if (round % 3 == 0)
            memmove(typed + at, typed + at + 1, rest - 1);
        else if (round % 3 == 1)
            memmove(typed + at + 1, typed + at, rest), typed[at] = letter;
        else
            letter = typed[at], typed[at] = typed[at + 1], typed[at + 1] = letter;
        assert_true(options_resemblance(typed, "shutdown") >
                    options_resemblance("shut", "shutdown"));
        assert_int_equal(options_resemblance(typed, "report"), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_quantities_have_units),
        cmocka_unit_test(test_what_is_no_quantity_is_refused),
        cmocka_unit_test(test_numbers_do_not_wrap),
        cmocka_unit_test(test_options_end_at_an_operand_only_if_asked),
        cmocka_unit_test(test_any_one_slip_resembles_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
