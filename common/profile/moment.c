#include "common/profile/moment.h"

#include <errno.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/profile/limits.h"

#define SECONDS_PER_DAY 86400
#define LAST_SECOND INT64_C(6000000000) /* in the year 2160: nanoseconds still fit */

/* HH:MM, with optional seconds and their fraction. Returns the rest, or NULL. */
static const char *parse_clock(const char *text, struct tm *time, uint64_t *fraction_ns)
{
    text = strptime(text, "%H:%M", time);
    if (!text || *text != ':')
        return text;
    text = strptime(text, ":%S", time);
    if (!text || *text != '.')
        return text;
    for (uint64_t place = NS_PER_S / 10; *++text >= '0' && *text <= '9'; place /= 10)
        *fraction_ns += (uint64_t)(*text - '0') * place;
    return text;
}

static bool parse_date(const char *text, uint64_t *ns)
{
    struct tm time = {.tm_isdst = -1}, zone = {0};
    text = strptime(text, "%F", &time);
    if (text && *text)
        text = strchr("Tt ", *text) ? parse_clock(text + 1, &time, ns) : NULL;
    if (!text)
        return false;
    const char *end = !*text ? text : strcmp(text, "z") == 0 ? "" : strptime(text, "%z", &zone);
    time_t seconds = *text ? timegm(&time) - zone.tm_gmtoff : mktime(&time);
    *ns += (uint64_t)seconds * NS_PER_S;
    return end && !*end && seconds >= 0 && seconds < LAST_SECOND;
}

static bool parse(const char *text, struct moment *moment)
{
    if (strchr(text, '-')) {
        moment->kind = MOMENT_UNIX;
        return parse_date(text, &moment->ns);
    }
    if (strchr(text, ':')) {
        struct tm time = {0};
        const char *end = parse_clock(text, &time, &moment->ns);
        moment->kind = MOMENT_TIME_OF_DAY;
        moment->ns += (uint64_t)(time.tm_hour * 3600 + time.tm_min * 60 + time.tm_sec) * NS_PER_S;
        return end && !*end;
    }
    moment->kind = *text == '+' ? MOMENT_AFTER_START : MOMENT_BEFORE_END;
    text += *text == '+';
    return strcmp(text, "0") == 0 || strcmp(text, "0s") == 0 ||
           (option_duration(text, &moment->ns, NULL) == 0 && moment->ns <= LIMIT_WEIGHT);
}

int moment_parse(const char *text, void *field, struct error *error)
{
    struct moment *moment = field;
    *moment = (struct moment){.text = text};
    if (parse(text, moment))
        return 0;
    return error_set(error, -EINVAL,
                     "'%s' is not a time such as 30s (before the end), +30s (after the start), "
                     "03:12 or 2027-01-02T03:12:30Z",
                     text);
}

/* That time of day which is nearest to the middle of the recording, or to its last 24 hours. */
static int64_t resolve_time_of_day(uint64_t ns, const struct profile_recording *recording)
{
    uint64_t half_ns = recording->duration_ns / 2, half_day_ns = SECONDS_PER_DAY / 2 * NS_PER_S;
    uint64_t middle_ns = recording->duration_ns - (half_ns < half_day_ns ? half_ns : half_day_ns);
    time_t middle = (time_t)((recording->start_unix_ns + middle_ns) / NS_PER_S), nearest = 0;
    int seconds = (int)(ns / NS_PER_S);
    for (int day = -1; day <= 1; day++) {
        struct tm time;
        localtime_r(&middle, &time);
        time = (struct tm){seconds % 60, seconds / 60 % 60, seconds / 3600, time.tm_mday + day,
                           time.tm_mon,  time.tm_year,      .tm_isdst = -1};
        time_t candidate = mktime(&time);
        if (day < 0 || labs(candidate - middle) < labs(nearest - middle))
            nearest = candidate;
    }
    return (int64_t)((uint64_t)nearest * NS_PER_S + ns % NS_PER_S - recording->start_unix_ns);
}

int64_t moment_resolve(const struct moment *moment, const struct profile_recording *recording)
{
    switch (moment->kind) {
    case MOMENT_BEFORE_END:
        return (int64_t)recording->duration_ns - (int64_t)moment->ns;
    case MOMENT_TIME_OF_DAY:
        return resolve_time_of_day(moment->ns, recording);
    case MOMENT_UNIX:
        return (int64_t)moment->ns - (int64_t)recording->start_unix_ns;
    default:
        return (int64_t)moment->ns;
    }
}
