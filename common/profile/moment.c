#include "common/profile/moment.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/clock.h"

#define DAY_NS ((int64_t)NS_PER_DAY) /* for sums that can be negative */

/* When a clock reads something. Where the local clocks change, that is twice or never. */
struct occurrences {
    int count;
    int64_t ns[2]; /* after the start; if never, the first is as if they had not changed */
    long east_s[2];
};

static long east_at(const struct moment *moment, time_t unix_s)
{
    struct tm local;
    return moment->zoned ? moment->east_s : localtime_r(&unix_s, &local) ? local.tm_gmtoff : 0;
}

static struct occurrences occurrences_of(const struct moment *moment, int64_t reading_ns,
                                         const struct profile_recording *recording)
{
    time_t reading = reading_ns / (int64_t)NS_PER_S;
    long east[] = {east_at(moment, reading - SECONDS_PER_DAY),
                   east_at(moment, reading + SECONDS_PER_DAY)};
    struct occurrences found = {0};
    for (int i = 0; i < 1 + (east[0] != east[1]); i++) {
        bool real = east_at(moment, reading - east[i]) == east[i];
        if (i && !real)
            break;
        found.east_s[found.count] = east[i];
        found.ns[found.count] = (int64_t)((uint64_t)(reading_ns - east[i] * (int64_t)NS_PER_S) -
                                          recording->start_unix_ns);
        found.count += real;
    }
    return found;
}

static double distance(int64_t a, int64_t b)
{
    return __builtin_fabs((double)a - (double)b);
}

/* Those of the day that is nearest to `near_ns`. */
static struct occurrences nearest_day(const struct moment *moment, int64_t near_ns,
                                      const struct profile_recording *recording)
{
    uint64_t near_unix_ns = MIN(recording->start_unix_ns + (uint64_t)near_ns, UINT64_C(15) << 59);
    int64_t midnight_ns = (int64_t)near_unix_ns / DAY_NS * DAY_NS;
    struct occurrences nearest = {0};
    for (int day = -2; day <= 2; day++) {
        struct occurrences found =
            occurrences_of(moment, midnight_ns + day * DAY_NS + (int64_t)moment->ns, recording);
        if (day == -2 || distance(found.ns[0], near_ns) < distance(nearest.ns[0], near_ns))
            nearest = found;
    }
    return nearest;
}

/* A time of day is the one nearest to the middle of the recording, or of its last 24 hours. */
static struct occurrences find(const struct moment *moment,
                               const struct profile_recording *recording)
{
    int64_t end_ns = (int64_t)recording->duration_ns;
    switch (moment->kind) {
    case MOMENT_BEFORE_END:
        return (struct occurrences){1, {end_ns - (int64_t)moment->ns}};
    case MOMENT_TIME_OF_DAY:
        return nearest_day(moment, end_ns - MIN(end_ns, DAY_NS) / 2, recording);
    case MOMENT_DATE:
        return occurrences_of(moment, (int64_t)moment->ns, recording);
    default:
        return (struct occurrences){1, {(int64_t)moment->ns}};
    }
}

static double distance_outside(int64_t ns, const struct profile_recording *recording)
{
    return distance(ns, MIN(MAX(ns, 0), (int64_t)recording->duration_ns));
}

static int64_t choose(struct occurrences found, const struct profile_recording *recording)
{
    return found.ns[found.count == 2 && distance_outside(found.ns[1], recording) <
                                            distance_outside(found.ns[0], recording)];
}

int64_t moment_resolve(const struct moment *moment, const struct profile_recording *recording)
{
    return choose(find(moment, recording), recording);
}

static int check(const struct moment *moment, struct occurrences found,
                 const struct profile_recording *recording, struct error *error)
{
    if (!found.count)
        return error_set(error, -ERANGE, "there was no %s, since the clocks were put forward",
                         moment->text);
    if (found.count == 1 || distance_outside(found.ns[0], recording) > 0 ||
        distance_outside(found.ns[1], recording) > 0)
        return 0;
    char zones[2][16];
    for (int i = 0; i < 2; i++)
        strftime(zones[i], sizeof zones[i], "%z", &(struct tm){.tm_gmtoff = found.east_s[i]});
    return error_set(error, -ERANGE,
                     "%s came twice, since the clocks were put back; add %s for the first or %s "
                     "for the second",
                     moment->text, zones[0], zones[1]);
}

int moment_resolve_range(const struct moment *since, const struct moment *until,
                         const struct profile_recording *recording, struct time_range *range,
                         struct error *error)
{
    struct occurrences from = find(since, recording), to = find(until, recording);
    /* In a recording of days, a time of day goes with the other end of its range. */
    if ((int64_t)recording->duration_ns > DAY_NS && since->kind && until->kind) {
        int64_t limit_ns = INT64_MAX - DAY_NS;
        if (until->kind == MOMENT_TIME_OF_DAY)
            to = nearest_day(until, MIN(from.ns[0], limit_ns) + DAY_NS / 2, recording);
        else if (since->kind == MOMENT_TIME_OF_DAY)
            from = nearest_day(since, MAX(to.ns[0], 0) - DAY_NS / 2, recording);
    }
    *range = (struct time_range){choose(from, recording),
                                 until->kind ? choose(to, recording) : INT64_MAX};
    return check(since, from, recording, error) ?: check(until, to, recording, error);
}
