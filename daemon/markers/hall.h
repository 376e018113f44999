/* A recording's memfd, in which processes take seats by themselves (see profd.h). Since profd holds
 * it from the start, it has the events of a process that was gone before anyone could look. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/markers/abi.h"

struct hall {
    int fd;
    struct profd_abi_lobby *lobby;
    struct profd_abi_offer offer; /* with `path` and `link` */
    uint64_t created_ns;
    uint32_t seat_count, arrivals;
    bool admitted[PROFD_ABI_SEATS];
};

struct arrival {
    uint64_t joined_ns;
    pid_t pid;
    uint32_t seat;
};

int hall_create(struct hall **hall);
void hall_destroy(struct hall *hall);

/* Whether the hall that an offer names is still open, in whichever profd. */
bool hall_stands(const struct profd_abi_offer *offer);

/* The next seat that has been taken, earliest first. Cheap when there is none. */
bool hall_admit(struct hall *hall, struct arrival *arrival);
/* Only once its process can write no more. */
void hall_vacate(struct hall *hall, uint32_t seat);

static inline off_t hall_seat_offset(uint32_t seat)
{
    return (off_t)(PROFD_ABI_PAGE_BYTES + seat * PROFD_ABI_SEAT_BYTES);
}
