#include "common/profile/track.h"

#include <errno.h>

int tracks_init(struct tracks *tracks, const struct profile *profile,
                struct call_tree_options shape)
{
    *tracks = (struct tracks){.window = timeline_window(profile)};
    shape.keep_map = true;
    if (timeline_init(&tracks->timeline, profile) < 0 ||
        call_tree_init(&tracks->tree, profile, shape) < 0)
        return -ENOMEM;
    ARRAY_EACH (event, &tracks->timeline.events)
        event->node = tracks->tree.node_map[event->node];
    return 0;
}

void tracks_deinit(struct tracks *tracks)
{
    call_tree_deinit(&tracks->tree);
    timeline_deinit(&tracks->timeline);
}

bool tracks_next(const struct tracks *tracks, struct track *track)
{
    if (!tracks->timeline.events.count)
        return false;
    const struct timeline_event *events = tracks->timeline.events.items;
    const struct timeline_event *end = events + tracks->timeline.events.count;
    track->first = track->end = track->end ?: events;
    if (track->first == end)
        return false;
    track->timed = track->first->time_ns != TIMELINE_UNTIMED;
    const struct profile *profile = tracks->tree.profile;
    track->remainder = !track->timed && (profile->samples.count || profile->waits.count);
    while (track->end < end && track->end->thread == track->first->thread &&
           (track->end->time_ns != TIMELINE_UNTIMED) == track->timed)
        track->end++;
    return true;
}
