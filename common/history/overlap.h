/* Services may cover the same process, as a unit and the whole machine do. In their sum it is left
 * to the one whose window has it first. */
#pragma once

#include "common/profile/profile.h"

/* Zeroed when empty. */
struct overlap {
    struct map by_thread;
    ARRAY(struct overlap_claim {
        uint32_t service;
        uint64_t until_unix_ns;
    }) claims;
};

/* Takes out the time of threads that another service has for most of their life in this window.
 * Windows come in the order of their starts. 0 or -ENOMEM. */
int overlap_remove(struct overlap *overlap, uint32_t service, struct profile *window);
void overlap_deinit(struct overlap *overlap);
