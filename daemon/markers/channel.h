/* profd's mapping of one seat (see profd.h). Its file cannot shrink, so no access to it faults. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "daemon/markers/abi.h"

/* Zeroed when closed. */
struct channel {
    struct profd_abi_seat *seat;
    uint32_t ring_count; /* that are mapped */
};

int channel_open(struct channel *channel, int fd);
/* The memfd that the process in `dir` has made, and shows as descriptor `shown`. */
int channel_open_shown(struct channel *channel, int dir, int shown);
/* Ends the lease, which turns the program's calls off, and frees the rings' memory. */
void channel_close(struct channel *channel);

/* Maps the rings that have been added. Pointers into the seat do not outlast this. */
void channel_grow(struct channel *channel);

/* NULL if there is none. */
static inline struct profd_abi_ring *channel_ring(const struct channel *channel, uint32_t index)
{
    return index < channel->ring_count ? (void *)((char *)channel->seat + PROFD_ABI_PAGE_BYTES +
                                                  index * PROFD_ABI_RING_STRIDE)
                                       : NULL;
}
