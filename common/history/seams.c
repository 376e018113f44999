#include "common/history/seams.h"

#include <string.h>

#include "common/base/clock.h"

/* A stall that goes on is told as far as the last look before its window ends. */
#define STALL_SLACK_NS (2 * NS_PER_MS)

/* A stall changes its name when it ends. */
static uint32_t name_of(const struct profile_marker *marker)
{
    return marker->kind == MARKER_STALL ? PROFILE_NONE : marker->name;
}

static int compare_subjects(const struct profile_marker *a, const struct profile_marker *b)
{
    return ORDER(a->thread, b->thread) ?: ORDER(name_of(a), name_of(b));
}

/* Of nested ones that go on at a seam, the innermost comes first. */
static int compare_markers(const void *left, const void *right)
{
    const struct profile_marker *a = left, *b = right;
    return compare_subjects(a, b) ?: ORDER(a->time_ns, b->time_ns) ?: ORDER(a->duration_ns, b->duration_ns);
}

static bool leads_to(const struct profile *sum, const struct profile_marker *first,
                     const struct profile_marker *next)
{
    bool is_open = first->kind != MARKER_STALL ||
                   !strcmp(profile_text(sum, first->name), "ongoing stall") ||
                   first->time_ns + first->duration_ns + STALL_SLACK_NS >= next->time_ns;
    return is_open && next->kind != MARKER_INSTANT && first->time_ns < next->time_ns;
}

static void extend(struct profile_marker *first, const struct profile_marker *next)
{
    if (first->kind == MARKER_STALL && next->duration_ns > first->duration_ns)
        first->node = next->node;
    first->duration_ns = next->time_ns + next->duration_ns - first->time_ns;
    first->kind = next->kind;
    first->name = next->name;
}

int seams_join_markers(struct profile *sum, const struct map *seams)
{
    ARRAY_SORT(&sum->markers, compare_markers);
    struct profile_marker *markers = sum->markers.items;
    ARRAY(size_t) open = {0};     /* of the present subject, innermost last */
    size_t kept = 0, waiting = 0; /* of the open ones, those that have yet to pass this seam */
    uint64_t previous_ns = 0;
    int result = 0;
    for (size_t i = 0; i < sum->markers.count && result == 0; i++) {
        struct profile_marker marker = markers[i],
                              *last = open.count ? &markers[open.items[0]] : NULL;
        if (last && compare_subjects(last, &marker) != 0)
            open.count = waiting = 0;
        if (marker.time_ns != previous_ns)
            waiting = open.count;
        previous_ns = marker.time_ns;
        struct profile_marker *first = waiting ? &markers[open.items[waiting - 1]] : NULL;
        if (first && map_get(seams, marker.time_ns) != MAP_ABSENT &&
            leads_to(sum, first, &marker)) {
            extend(first, &marker);
            waiting--;
            if (marker.kind == MARKER_INTERVAL)
                open.count = waiting;
            continue;
        }
        if (marker.kind == MARKER_STALL)
            open.count = waiting = 0;
        if (marker.kind == MARKER_STALL || marker.kind == MARKER_UNFINISHED)
            result = ARRAY_PUSH(&open, kept);
        markers[kept++] = marker;
    }
    sum->markers.count = kept;
    ARRAY_FREE(&open);
    return result;
}
