/* The memfds that a recording holds ready, for processes to take as their seats (see profd.h).
 * Since profd holds each from the start, it has the events of a process that was gone before anyone
 * could look. No memfd ever serves two processes. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/markers/abi.h"

struct hall {
    int fd; /* of the lobby */
    struct profd_abi_lobby *lobby;
    struct profd_abi_offer offer; /* with `path` and `link` */
    uint64_t created_ns;
    uint32_t seat_count, most_seats, arrivals;
    int seats[PROFD_ABI_SEATS]; /* -1 where none could be made */
};

struct arrival {
    uint64_t joined_ns;
    pid_t pid;
    int fd; /* of its seat; the caller's to close */
};

/* Seats take time to make, so those after the first ones are made once a process has come. */
int hall_create(uint32_t first_seats, uint32_t most_seats, struct hall **hall);
void hall_destroy(struct hall *hall);

/* Whether the hall that an offer names is still open, in whichever profd. */
bool hall_stands(const struct profd_abi_offer *offer);

/* The next seat that has been taken, earliest first. Cheap when there is none. */
bool hall_admit(struct hall *hall, struct arrival *arrival);
