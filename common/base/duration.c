#include "common/base/duration.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/text.h"

uint64_t duration_take_fraction(const char **text, const char *marks)
{
    uint64_t sum = 0;
    if (!**text || !strchr(marks, **text) || !isdigit((unsigned char)(*text)[1]))
        return 0;
    for (uint64_t place = NS_PER_S / 10; isdigit((unsigned char)*++*text); place /= 10)
        sum += (uint64_t)(**text - '0') * place;
    return sum;
}

static uint64_t take_unit(const char **text)
{
    static const struct {
        uint64_t ns;
        const char *names[6];
    } units[] = {
        {NS_PER_US, {"us", "\u00b5s", "usec"}},
        {NS_PER_MS, {"ms", "msec", "millisecond", "milliseconds"}},
        {NS_PER_S, {"s", "sec", "secs", "second", "seconds"}},
        {60 * NS_PER_S, {"m", "min", "mins", "minute", "minutes"}},
        {3600 * NS_PER_S, {"h", "hr", "hrs", "hour", "hours"}},
        {NS_PER_DAY, {"d", "day", "days"}},
        {7 * NS_PER_DAY, {"w", "week", "weeks"}},
    };
    for (size_t i = 0; i < LENGTH(units); i++)
        for (const char *const *name = units[i].names; *name; name++)
            if (text_take_word(text, *name))
                return units[i].ns;
    return 0;
}

bool duration_take(const char **text, uint64_t *ns)
{
    const char *at = text_after_blanks(*text);
    uint64_t sum = 0;
    int terms = 0;
    for (; isdigit((unsigned char)at[*at == '.']); at = text_after_blanks(at), terms++) {
        uint64_t whole = strtoull(at, NULL, 10);
        at += strspn(at, TEXT_DIGITS);
        at += *at == '.' && !isdigit((unsigned char)at[1]);
        uint64_t fraction = duration_take_fraction(&at, "."), unit = take_unit(&at);
        if (!unit && (terms || *text_after_blanks(at)))
            return false;
        unit = unit ?: NS_PER_S;
        __uint128_t more = (__uint128_t)whole * unit + (__uint128_t)fraction * unit / NS_PER_S;
        if (more > DURATION_MAX_NS - sum)
            return false;
        sum += (uint64_t)more;
    }
    if (terms)
        *text = at, *ns = sum;
    return terms;
}
