#include "common/profile/pattern.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/options.h"
#include "common/symbols/demangle.h"

#define MAX_SUGGESTIONS 4
#define GLOB_CHARACTERS "*?["

struct suggestion {
    const char *name;
    size_t score;
};

/* 0 if the two have nothing to do with each other; of equally near names, the shorter is ahead. */
static size_t nearness(const char *typed, const char *name)
{
    size_t rank = strcasecmp(typed, name) == 0 ? 9 : 2 * (size_t)options_resemblance(typed, name);
    if (rank < 3 && strcasestr(name, typed))
        rank = 3;
    return rank ? (rank << 32) - strlen(name) : 0;
}

static void consider(struct suggestion *best, struct suggestion next)
{
    for (size_t i = 0; i < MAX_SUGGESTIONS && next.score && best[i].name != next.name; i++) {
        if (best[i].score < next.score) {
            struct suggestion displaced = best[i];
            best[i] = next;
            next = displaced;
        }
    }
}

static int refuse(const struct profile *profile, const char *pattern, struct error *error)
{
    char typed[256], list[sizeof error->message] = "";
    snprintf(typed, sizeof typed, "%s", pattern + strspn(pattern, "*?"));
    typed[strcspn(typed, GLOB_CHARACTERS "(")] = '\0';
    struct suggestion best[MAX_SUGGESTIONS] = {0};
    for (uint32_t i = 0; i < profile->functions.count && *typed; i++) {
        const char *name = profile_function_name(profile, i);
        consider(best, (struct suggestion){name, *name ? nearness(typed, name) : 0});
    }
    for (size_t i = 0, used = 0; i < MAX_SUGGESTIONS && best[i].name; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s'%.120s'", i ? ", " : "",
                                 best[i].name);
    if (*list)
        return error_set(error, -ENOENT, "no function matches '%s'; did you mean %s?", pattern,
                         list);
    return error_set(error, -ENOENT,
                     "no function matches '%s'; `profctl report --view flat` lists them", pattern);
}

/* In the order in which they are tried. */
enum reading {
    AS_NAME,
    AS_SHORT_NAME, /* of a function whose name is spelled out */
    AS_GLOB,
    READINGS
};

static bool matches(const char *pattern, enum reading reading, const char *name, const char *symbol)
{
    if (reading == AS_NAME)
        return strcmp(pattern, name) == 0 || (*symbol && strcmp(pattern, symbol) == 0);
    if (reading == AS_GLOB)
        return strpbrk(pattern, GLOB_CHARACTERS) && fnmatch(pattern, name, 0) == 0;
    AUTO_FREE char *brief = *symbol && strpbrk(name, "(<") ? demangle_short(symbol) : NULL;
    return brief && strcmp(pattern, brief) == 0;
}

int pattern_mark_functions(const struct profile *profile, const char *pattern, uint64_t *marks,
                           uint64_t bit, struct error *error)
{
    bool found = false;
    for (enum reading reading = AS_NAME; reading < READINGS && !found; reading++) {
        for (size_t i = 0; i < profile->functions.count; i++) {
            const struct profile_function *function = &profile->functions.items[i];
            if (!matches(pattern, reading, profile_text(profile, function->name),
                         profile_text(profile, function->system_name)))
                continue;
            if (marks)
                marks[i] |= bit;
            found = true;
        }
    }
    return found ? 0 : refuse(profile, pattern, error);
}

bool pattern_matches_task(const char *pattern, int32_t id, const char *name)
{
    char number[16];
    snprintf(number, sizeof number, "%d", id);
    return strcmp(pattern, number) == 0 || strcmp(pattern, name) == 0 ||
           fnmatch(pattern, name, 0) == 0;
}
