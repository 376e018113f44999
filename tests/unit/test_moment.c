#include <errno.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/profile/moment.h"
#include "tests/unit/unit.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define JANUARY_31 1801353600 /* 2027-01-31T00:00:00Z */
#define FORWARD 1806195600    /* 2027-03-28T01:00:00Z, when 02:00 becomes 03:00 there */
#define BACK 1824944400       /* 2027-10-31T01:00:00Z, when 03:00 becomes 02:00 */
#define HOUR INT64_C(3600)
#define SECOND ((int64_t)NS_PER_S)

static int in_berlin(void **state)
{
    (void)state;
    setenv("TZ", BERLIN, 1);
    tzset();
    return 0;
}

static struct profile_recording recording_of(int64_t start_s, int64_t duration_s)
{
    return (struct profile_recording){.start_unix_ns = (uint64_t)start_s * NS_PER_S,
                                      .duration_ns = (uint64_t)duration_s * NS_PER_S};
}

static int resolve(const char *since, const char *until, struct profile_recording recording,
                   struct time_range *range, struct error *error)
{
    struct moment from, to = {0};
    if (moment_parse(since, &from, NULL) < 0 || (until && moment_parse(until, &to, NULL) < 0))
        fail_msg("'%s' was refused", since);
    return moment_resolve_range(&from, &to, &recording, range, error);
}

static void expect(const char *text, struct profile_recording recording, int64_t ns)
{
    struct time_range range;
    assert_int_equal(resolve(text, NULL, recording, &range, NULL), 0);
    if (range.since_ns != ns)
        fail_msg("'%s' is at %jd ns, not %jd", text, (intmax_t)range.since_ns, (intmax_t)ns);
}

static void every_spelling_of_a_moment_agrees(void **state)
{
    (void)state;
    /* Each is 15:12 in Berlin, 90 minutes before the end. */
    char spellings[] =
        "90m|1.5h|1h30m|1h 30min|5400|5400s|5400000ms|-90m|90 MINUTES ago|now-90m| 90m\r\n|+12m|"
        "+720|+.2h|15:12|15:12:00|15:12:00.000|15:12:00,0|3:12pm|03:12 PM|14:12Z|14:12 utc|"
        "15:12+01:00|19:42+0530|09:12-05|15:12 CET|16:12 CEST|15:12 GMT+1|2027-01-31T15:12|"
        "2027-01-31 15:12:00|2027-1-31t14:12:00z|2027-01-31_15:12|2027-01-31T14:12:00+00:00|"
        "2027-01-31T19:42:00.000000000+05:30|2027-01-31 06:12:00 -0800|2027/01/31 15:12|"
        "31.01.2027 15:12|31 Jan 2027 15:12:00.000|31/Jan/2027:14:12:00 +0000|20270131T141200Z|"
        "January 31, 2027 3:12 pm|Sun Jan 31 14:12:00 UTC 2027|Sun Jan 31 03:12:00 PM CET 2027|"
        "Sun, 31 Jan 2027 14:12:00 GMT|Sun 2027-01-31 15:12:00 CET|@1801404720|1801404720|"
        "1801404720.0|1801404720000|1801404720000000000";
    char *rest = spellings;
    for (char *text; (text = strsep(&rest, "|"));)
        expect(text, recording_of(JANUARY_31 + 14 * HOUR, 102 * HOUR / 60), 720 * SECOND);
}

static void fractions_days_and_ends_are_exact(void **state)
{
    (void)state;
    struct profile_recording day = recording_of(JANUARY_31 - 2 * HOUR, 20 * HOUR);
    expect("+1.234s", day, 1234000000);
    expect("00:00:00.25", day, HOUR * SECOND + 250000000);
    expect("2027-01-31", day, HOUR * SECOND);
    expect("2027-01-30T24:00", day, HOUR * SECOND);
    expect("12am", day, HOUR * SECOND);
    expect("12pm", day, 13 * HOUR * SECOND);
    expect("now", day, 20 * HOUR * SECOND);
    expect("0", day, 20 * HOUR * SECOND);
}

static void what_is_unclear_or_impossible_is_refused(void **state)
{
    (void)state;
    char spellings[] = "|soon|5x|1h30|1,5s|.|+|+5m ago|25:00|12:60|24:01|13pm|12:|01/02/2027|"
                       "2027-02-30|2027-13-01|2027-01-31T|2027-01-31T15|2027-01-31 15:12 PST|"
                       "1969-12-31|9999-01-01|99999999999999999999999d|1e3s|nan|15:12 later|@|"
                       "Jan 31 15:12|27-01-31";
    char *rest = spellings;
    for (char *text; (text = strsep(&rest, "|"));)
        if (moment_parse(text, &(struct moment){0}, NULL) != -EINVAL)
            fail_msg("'%s' was accepted", text);
}

static void a_range_crosses_midnight(void **state)
{
    (void)state;
    struct time_range range;
    assert_int_equal(
        resolve("23:50", "00:10", recording_of(JANUARY_31 - 2 * HOUR, 2 * HOUR), &range, NULL), 0);
    assert_int_equal(range.since_ns, 3000 * SECOND);
    assert_int_equal(range.until_ns, 4200 * SECOND);
}

static void in_a_long_recording_a_time_of_day_goes_with_the_other_end(void **state)
{
    (void)state;
    struct profile_recording days = recording_of(JANUARY_31, 74 * HOUR); /* up to 03:00 */
    struct time_range range;
    assert_int_equal(resolve("02:00", "04:00", days, &range, NULL), 0);
    assert_true(range.since_ns == 73 * HOUR * SECOND && range.until_ns == 75 * HOUR * SECOND);
    assert_int_equal(resolve("2027-01-31 23:00", "01:00", days, &range, NULL), 0);
    assert_int_equal(range.until_ns, 24 * HOUR * SECOND);
    assert_int_equal(resolve("23:00", "2027-02-01 01:00", days, &range, NULL), 0);
    assert_int_equal(range.since_ns, 22 * HOUR * SECOND);
}

static void a_time_that_the_clocks_skipped_is_refused(void **state)
{
    (void)state;
    struct profile_recording night = recording_of(FORWARD - HOUR, 2 * HOUR);
    struct time_range range;
    expect("01:59", night, 3540 * SECOND);
    expect("03:00", night, HOUR * SECOND);
    assert_int_equal(resolve("02:30", NULL, night, &range, NULL), -ERANGE);
    assert_int_equal(resolve("+0", "2027-03-28T02:30", night, &range, NULL), -ERANGE);
}

static void a_time_that_comes_twice_is_the_one_that_is_held(void **state)
{
    (void)state;
    struct profile_recording both = recording_of(BACK - HOUR, 2 * HOUR);
    struct time_range range;
    struct error error;
    for (int64_t start_s = BACK - HOUR; start_s <= BACK; start_s += HOUR) {
        expect("02:30", recording_of(start_s, HOUR), 1800 * SECOND);
        expect("2027-10-31T02:30", recording_of(start_s, HOUR), 1800 * SECOND);
    }
    assert_int_equal(resolve("02:30", NULL, both, &range, &error), -ERANGE);
    assert_non_null(strstr(error.message, "+0200 for the first or +0100"));
    expect("02:30+0200", both, 1800 * SECOND);
    expect("02:30 CET", both, 5400 * SECOND);
}

static void the_local_clock_leads_back_to_its_moment(void **state)
{
    (void)state;
    uint64_t seed = 7;
    for (int i = 0; i < 2000; i++) {
        time_t at = (i % 2 ? FORWARD : BACK) - 30 * HOUR + (time_t)random_below(&seed, 60 * HOUR);
        int64_t offset_s = (int64_t)random_below(&seed, 1800);
        char text[64];
        struct tm local;
        strftime(text, sizeof text, i % 3 ? "%T" : "%FT%T", localtime_r(&at, &local));
        expect(text, recording_of(at - offset_s, 1800), offset_s * SECOND);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_moment_agrees),
        cmocka_unit_test(fractions_days_and_ends_are_exact),
        cmocka_unit_test(what_is_unclear_or_impossible_is_refused),
        cmocka_unit_test(a_range_crosses_midnight),
        cmocka_unit_test(in_a_long_recording_a_time_of_day_goes_with_the_other_end),
        cmocka_unit_test(a_time_that_the_clocks_skipped_is_refused),
        cmocka_unit_test(a_time_that_comes_twice_is_the_one_that_is_held),
        cmocka_unit_test(the_local_clock_leads_back_to_its_moment),
    };
    return cmocka_run_group_tests(tests, in_berlin, NULL);
}
