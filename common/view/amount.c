#include "common/view/amount.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/profile/moment.h"

__attribute__((format(printf, 1, 2))) static struct amount print(const char *format, ...)
{
    struct amount amount;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(amount.text, sizeof amount.text, format, arguments);
    va_end(arguments);
    return amount;
}

/* Three significant digits or more, in the largest of the units that keeps the number above 1. */
static struct amount scaled(double value, const char *const units[4], double step)
{
    int unit = 0;
    for (; unit < 3 && __builtin_fabs(value) >= 999.5; unit++)
        value /= step;
    double size = __builtin_fabs(value);
    int decimals = size >= 99.95 || (unit == 0 && value == (double)(int)value) ? 0
                   : size >= 9.995                                             ? 1
                                                                               : 2;
    return print("%.*f %s", decimals, value, units[unit]);
}

struct amount amount_time(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    if (ns == 0)
        return print("0 s");
    return __builtin_fabs(ns) >= NS_PER_S && __builtin_fabs(ns) < 1000.0 * NS_PER_S
               ? print("%.2f s", ns / NS_PER_S)
               : scaled(ns, units, 1000);
}

struct amount amount_span(uint64_t ns)
{
    unsigned long long seconds = (ns + NS_PER_S / 2) / NS_PER_S, minutes = (seconds + 30) / 60;
    unsigned long long hours = (minutes + 30) / 60;
    return seconds < 100    ? amount_time((double)ns)
           : seconds < 3600 ? print("%llu min %llu s", seconds / 60, seconds % 60)
           : hours < 48     ? print("%llu h %llu min", minutes / 60, minutes % 60)
                            : print("%llu d %llu h", hours / 24, hours % 24);
}

struct amount amount_bytes(double bytes)
{
    return scaled(bytes, (const char *const[]){"B", "KiB", "MiB", "GiB"}, 1024);
}

struct amount amount_weight(const struct profile *profile, double weight)
{
    if (profile->recording.unit == UNIT_NANOSECONDS)
        return amount_time(weight);
    if (profile->recording.unit == UNIT_BYTES)
        return amount_bytes(weight);
    double samples = weight / (double)profile->recording.period_ns;
    return print(__builtin_fabs(samples) < 1e5 ? "%.6g" : "%.0f", samples);
}

struct amount amount_with_unit(const struct profile *profile, double weight)
{
    struct amount amount = amount_weight(profile, weight);
    if (profile->recording.unit != UNIT_SAMPLES)
        return amount;
    return print("%s sample%s", amount.text,
                 weight == (double)profile->recording.period_ns ? "" : "s");
}

double amount_percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : 0;
}

struct amount amount_share(double part, double whole)
{
    double percent = amount_percent(part, whole);
    if (percent > 0 && percent < 0.05)
        return print("<0.1%%");
    return print("%.1f%%", part < whole && percent > 99.9 ? 99.9 : percent);
}

struct amount amount_date(uint64_t unix_ns)
{
    struct amount amount = {""};
    struct tm local = clock_local(unix_ns);
    strftime(amount.text, sizeof amount.text, "%F %T", &local);
    return amount;
}

struct amount amount_clock(const struct profile *profile, uint64_t time_ns, enum clock_form form)
{
    uint64_t unix_ns = profile->recording.start_unix_ns + time_ns;
    struct tm local = clock_local(unix_ns);
    char clock[32], zone[8];
    strftime(clock, sizeof clock, form == CLOCK_FORM_TIME ? "%T" : "%FT%T", &local);
    strftime(zone, sizeof zone, "%z", &local);
    return print("%s.%03u%s", clock, (unsigned)(unix_ns % NS_PER_S / NS_PER_MS),
                 form == CLOCK_FORM_ZONED ? zone : "");
}

enum clock_form amount_clock_form(uint64_t length_ns)
{
    return length_ns > NS_PER_DAY ? CLOCK_FORM_DATED : CLOCK_FORM_TIME;
}

const char *amount_unit_name(const struct profile *profile)
{
    static const char *const names[] = {
        [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_SAMPLES] = "samples", [UNIT_BYTES] = "bytes"};
    return names[profile->recording.unit];
}

uint64_t amount_unit_weight(const struct profile *profile)
{
    return profile->recording.unit == UNIT_SAMPLES ? profile->recording.period_ns : 1;
}

uint64_t amount_count_weight(const struct profile *profile)
{
    return profile->recording.unit == UNIT_BYTES ? 1 : profile->recording.period_ns;
}
