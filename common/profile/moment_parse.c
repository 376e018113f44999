/* The ways in which people, logs and `date` write a time. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/duration.h"
#include "common/base/text.h"
#include "common/profile/moment.h"

#define LAST_SECOND INT64_C(6000000000) /* in the year 2160: nanoseconds still fit */
#define UNIX_DIGITS 10

/* Each `take` moves on only if it succeeds. */

static bool take_format(const char **text, const char *format, struct tm *time)
{
    struct tm parsed = *time;
    const char *end = strptime(*text, format, &parsed);
    if (end)
        *text = end, *time = parsed;
    return end;
}

/* 30, 1.5m, 1h30m, +2 minutes, -5m, 5 min ago */
static bool parse_length(const char *text, struct moment *moment)
{
    moment->kind = *text == '+' ? MOMENT_AFTER_START : MOMENT_BEFORE_END;
    text += *text == '+' || *text == '-';
    if (!duration_take(&text, &moment->ns))
        return false;
    if (moment->kind == MOMENT_BEFORE_END)
        text_take_word(&text, "ago");
    return !*text_after_blanks(text);
}

/* @1798859550, or those ten digits alone; with 3, 6 or 9 more for a fraction. */
static bool parse_unix(const char *text, struct moment *moment)
{
    bool marked = *text == '@';
    size_t digits = strspn(text += marked, TEXT_DIGITS);
    if (digits < UNIX_DIGITS ? !marked || !digits : digits % 3 != 1 || digits > UNIX_DIGITS + 9)
        return false;
    uint64_t unit = NS_PER_S, count = strtoull(text, NULL, 10);
    for (size_t i = UNIX_DIGITS; i < digits; i++)
        unit /= 10;
    text += digits;
    moment->kind = MOMENT_DATE;
    moment->zoned = true;
    moment->ns = count * unit + (unit == NS_PER_S ? duration_take_fraction(&text, ".") : 0);
    return count / (NS_PER_S / unit) < LAST_SECOND && !*text_after_blanks(text);
}

/* 03:12, 03:12:30.5, 3:12 pm or 3pm; if `compact`, also 031230 or 0312. */
static bool take_clock(const char **text, bool compact, uint64_t *ns)
{
    const char *at = text_after_blanks(*text);
    struct tm time = {0};
    size_t digits = strspn(at, TEXT_DIGITS);
    bool midnight = strncmp(at, "24:00", 5) == 0, minutes = true;
    at += midnight ? 3 : 0;
    if (digits > 2 ? compact && digits == 6 && take_format(&at, "%H%M%S", &time)
                   : take_format(&at, midnight ? "00:00" : "%H:%M:%S", &time))
        *ns = duration_take_fraction(&at, ".,");
    else if (digits > 2 ? !(compact && digits == 4 && take_format(&at, "%H%M", &time))
                        : !take_format(&at, midnight ? "00" : "%H:%M", &time))
        minutes = false;
    if (!minutes && !take_format(&at, "%H", &time))
        return false;
    bool morning = text_take_word(&at, "am"), afternoon = !morning && text_take_word(&at, "pm");
    if (morning || afternoon ? time.tm_hour < 1 || time.tm_hour > 12 : !minutes)
        return false;
    int hour =
        morning || afternoon ? time.tm_hour % 12 + 12 * afternoon : time.tm_hour + 24 * midnight;
    *ns += (uint64_t)(hour * 3600 + time.tm_min * 60 + time.tm_sec) * NS_PER_S;
    *text = at;
    return true;
}

/* Z, UTC, +01:00, or a name of the local zone: other names mean several zones each. */
static void take_zone(const char **text, struct moment *moment)
{
    struct tm zone = {0};
    bool named =
        text_take_word(text, "z") || text_take_word(text, "utc") || text_take_word(text, "gmt");
    moment->zoned = take_format(text, " %z", &zone) || named;
    bool west = **text == '-';
    if (named && take_format(text, west ? "-%H" : "+%H", &zone))
        zone.tm_gmtoff = zone.tm_hour * (west ? -3600L : 3600L);
    for (time_t season = 0, now = time(NULL); season < 4 && !moment->zoned; season++)
        moment->zoned = localtime_r(&(time_t){now + season * 91 * SECONDS_PER_DAY}, &zone) &&
                        *zone.tm_zone && text_take_word(text, zone.tm_zone);
    moment->east_s = moment->zoned ? (int32_t)zone.tm_gmtoff : 0;
}

/* No order of day and month is guessed, so 01/02/2027 is not among them. */
static bool take_day(const char **text, struct tm *day)
{
    static const char *const formats[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y",
                                          "%d %b %Y", "%d/%b/%Y", "%d-%b-%Y", "%b %d, %Y",
                                          "%b %d %Y", "%Y-%b-%d"};
    bool yesterday = text_take_word(text, "yesterday");
    if (yesterday || text_take_word(text, "today")) {
        localtime_r(&(time_t){time(NULL)}, day);
        time_t noon =
            timegm(&(struct tm){0, 0, 12, day->tm_mday - yesterday, day->tm_mon, day->tm_year});
        return gmtime_r(&noon, day);
    }
    for (size_t i = 0; i < LENGTH(formats); i++) {
        const char *at = *text;
        struct tm found = {0};
        if (take_format(&at, formats[i], &found) && found.tm_year >= 70) {
            *text = at, *day = found;
            return true;
        }
    }
    return strspn(*text, TEXT_DIGITS) == 8 && toupper((unsigned char)(*text)[8]) == 'T' &&
           take_format(text, "%Y%m%d", day);
}

static bool parse_date(const char *text, struct moment *moment)
{
    struct tm day = {0};
    (void)(take_format(&text, "%a, ", &day) || take_format(&text, "%a ", &day));
    bool year_last = !take_day(&text, &day); /* as `date` has it */
    if (year_last && !take_format(&text, "%b %d", &day))
        return false;
    bool joined = *text && strchr("Tt_:,", *text);
    text += joined;
    if (!take_clock(&text, true, &moment->ns) && joined)
        return false;
    take_zone(&text, moment);
    if (year_last && !take_format(&text, " %Y", &day))
        return false;
    struct tm midnight = {.tm_mday = day.tm_mday, .tm_mon = day.tm_mon, .tm_year = day.tm_year};
    time_t seconds = timegm(&midnight);
    moment->kind = MOMENT_DATE;
    moment->ns += (uint64_t)seconds * NS_PER_S;
    return midnight.tm_mday == day.tm_mday && seconds >= 0 && seconds < LAST_SECOND &&
           !*text_after_blanks(text);
}

static bool parse_time_of_day(const char *text, struct moment *moment)
{
    moment->kind = MOMENT_TIME_OF_DAY;
    if (!take_clock(&text, false, &moment->ns))
        return false;
    take_zone(&text, moment);
    return !*text_after_blanks(text);
}

static bool parse_now(const char *text, struct moment *moment)
{
    moment->kind = MOMENT_BEFORE_END;
    return text_take_word(&text, "now") &&
           (!*text_after_blanks(text) || (*text == '-' && parse_length(text, moment)));
}

int moment_parse(const char *text, void *field, struct error *error)
{
    static bool (*const parsers[])(const char *, struct moment *) = {
        parse_unix, parse_length, parse_time_of_day, parse_date, parse_now};
    struct moment *moment = field;
    for (size_t i = 0; i < LENGTH(parsers); i++) {
        *moment = (struct moment){.text = text};
        if (parsers[i](text_after_blanks(text), moment))
            return 0;
    }
    return error_set(error, -EINVAL,
                     "'%s' is not a time such as 30s (before the end), +30s (after the start), "
                     "03:12, 2027-01-31T03:12:30, or either with Z or +01:00",
                     text);
}
