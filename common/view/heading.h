/* What every report says first: whose profile it is, what was selected, and the ledger. */
#pragma once

#include <jansson.h>

#include "common/profile/track.h"
#include "common/view/screen.h"

struct label {
    char text[512];
};

/* "redis-server (pid 123)", followed by the other processes' number and the title. */
struct label heading_target(const struct profile *profile);

/* "worker (124)" */
struct label heading_thread(const struct profile *profile, uint32_t thread);

/* The same, marked if the track is a remainder. */
struct label heading_track(const struct profile *profile, const struct track *track);

/* "endpoint=/login", from two strings. */
struct label heading_pair(const struct profile *profile, uint32_t key, uint32_t value);

/* The warning, for a profile with doubtful heap bytes. */
struct label heading_doubt(const struct profile *profile);

/* The target, the window, the engine and the rate. */
void heading_print_origin(const struct screen *screen, const struct profile *profile);

/* The ledger, the selection and the notes. 0 or -ENOMEM. */
int heading_print_accounts(const struct screen *screen, const struct profile *profile);

/* Both, and an empty line. */
int heading_print(const struct screen *screen, const struct profile *profile);

/* Both as text, to be freed. NULL when memory is short. */
char *heading_text(const struct profile *profile);

/* The same as JSON members, with `unit` and `total`. NULL when memory is short. */
json_t *heading_json(const struct profile *profile);
