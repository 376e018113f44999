#include "tests/unit/unit.h"

#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/string_pool.h"
#include "common/base/text.h"

#define ASSERT_WRITES(expected, function, ...)                                                     \
    do {                                                                                           \
        char written[256] = "";                                                                    \
        FILE *stream = fmemopen(written, sizeof written, "w");                                     \
        function(stream, __VA_ARGS__);                                                             \
        fclose(stream);                                                                            \
        assert_string_equal(written, expected);                                                    \
    } while (0)

static void controls_and_bad_bytes_are_replaced(void **state)
{
    (void)state;
    ASSERT_WRITES("a?[0m?b??\u00e9", text_write, "a\033[0m\nb\xc2\x9b\xff\u00e9");
    ASSERT_WRITES("abcde...", text_write_fitted, "abcdefghij", 8);
    ASSERT_WRITES("abcdefghij...xyz", text_write_fitted, "abcdefghijklmnopqrstuvwxyz", 16);
    ASSERT_WRITES("\u65e5\u672c... ", text_write_padded, "\u65e5\u672c\u672c\u672c\u8a9e", 8);
    ASSERT_WRITES("one two\n  three\n", text_write_wrapped, "one two three", 2, 9);
}

static void shell_words_are_quoted(void **state)
{
    (void)state;
    ASSERT_WRITES("a/b.c", text_write_shell_word, "a/b.c");
    ASSERT_WRITES("''", text_write_shell_word, "");
    ASSERT_WRITES("'it'\\''s $x'", text_write_shell_word, "it's $x");
    ASSERT_WRITES("$'a\\012\\047'", text_write_shell_word, "a\n'");
}

static void any_bytes_fit_any_width(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a",    " ",    "\u65e5",    "\u0301",
                                         "\033", "\xe6", "\U0001f600"};
    for (uint64_t seed = 1, round = 0; round < 3000; round++) {
        char text[128] = "", shown[256] = "", *end = text;
        for (uint64_t count = random_below(&seed, 30); count; count--)
            end = stpcpy(end, pieces[random_below(&seed, LENGTH(pieces))]);
        size_t columns = random_below(&seed, 30);
        FILE *stream = fmemopen(shown, sizeof shown, "w");
        size_t used = text_write_fitted(stream, text, columns);
        fclose(stream);
        assert_true(used <= columns && text_is_valid(shown, strlen(shown)) && !strchr(shown, 033));
        assert_int_equal(used, text_width(shown));
    }
}

static void the_pool_stores_each_valid_text_once(void **state)
{
    (void)state;
    AUTO(string_pool_deinit) struct string_pool pool = {0};
    uint32_t repaired = string_pool_intern_bytes(&pool, "a\0\xff", 3);
    assert_int_equal(string_pool_intern(&pool, "a\ufffd\ufffd"), repaired);
    assert_int_equal(string_pool_intern(&pool, ""), 0);

    /* Each is the tail of the one before, and so lies in memory that the pool moves. */
    char text[500] = "";
    memset(text, 'x', sizeof text - 1);
    uint32_t id = string_pool_intern(&pool, text);
    for (size_t i = 1; i < sizeof text - 1; i++) {
        id = string_pool_intern(&pool, string_pool_text(&pool, id) + 1);
        assert_string_equal(string_pool_text(&pool, id), text + i);
        assert_int_equal(string_pool_intern(&pool, text + i), id);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_and_bad_bytes_are_replaced),
        cmocka_unit_test(shell_words_are_quoted),
        cmocka_unit_test(any_bytes_fit_any_width),
        cmocka_unit_test(the_pool_stores_each_valid_text_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
