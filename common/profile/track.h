/* What all that shows time works from: calls by function, and events that point there. */
#pragma once

#include "common/profile/call_tree.h"
#include "common/profile/timeline.h"

struct tracks {
    struct call_tree tree;
    struct timeline timeline; /* each event's `node` is one of `tree` */
    struct time_window window;
};

/* The events of one thread that have a time, or those that have none. */
struct track {
    const struct timeline_event *first, *end;
    bool timed;
    bool remainder; /* untimed, in a profile that has timestamps */
};

/* 0 or -ENOMEM; deinitialize in either case. */
int tracks_init(struct tracks *tracks, const struct profile *profile,
                struct call_tree_options shape);
void tracks_deinit(struct tracks *tracks);

/* Start with a zeroed track. False after the last. */
bool tracks_next(const struct tracks *tracks, struct track *track);
