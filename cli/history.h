/* Finds the history, and reads a range of it: closed windows from their files, and open ones from
 * the daemon. */
#pragma once

#include "common/history/range.h"
#include "common/profile/moment.h"
#include "common/protocol/client.h"

struct history_choices {
    const char *service, *directory;
    struct moment at;
};

/* For a struct history_choices. The first table alone has no option that names a time. */
extern const struct option_spec history_place_options[], history_time_options[];

static inline bool history_is_chosen(const struct history_choices *choices)
{
    return choices->service || choices->directory || choices->at.kind;
}

/* Zeroed when empty. */
struct history {
    char directory[PATH_MAX];
    struct client *client; /* of the daemon that writes it, or NULL */
    json_t *state;         /* what that has said of it */
};

/* That of the options, or else of the daemon, or else in the usual place. -ENOENT if there is none.
 * Close it also after a failure. */
int history_open(struct history *history, const struct history_choices *choices, const char *socket,
                 struct error *error);
void history_close(struct history *history);

/* Fills in the times of a range. Without any, it is the last ten minutes. */
int history_resolve(const struct history *history, const struct history_choices *choices,
                    const struct moment *since, const struct moment *until,
                    struct history_range *range, struct error *error);

/* As history_read. */
int history_load(struct history *history, const struct history_range *range,
                 struct profile *profile, uint64_t *held_ns, struct error *error);
