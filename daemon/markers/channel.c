#include "daemon/markers/channel.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "daemon/target/memfd.h"

static size_t mapped_bytes(uint32_t ring_count)
{
    return PROFD_ABI_PAGE_BYTES + ring_count * PROFD_ABI_RING_STRIDE;
}

int channel_open(struct channel *channel, int fd)
{
    void *seat = mmap(NULL, mapped_bytes(0), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (seat == MAP_FAILED)
        return -errno;
    madvise(seat, mapped_bytes(0), MADV_DONTDUMP);
    *channel = (struct channel){seat};
    PROFD_ABI_STORE(channel->seat->taken, 1);
    return 0;
}

int channel_open_shown(struct channel *channel, int dir, int shown)
{
    AUTO_CLOSE int fd = memfd_borrow(dir, shown, PROFD_ABI_MEMFD, PROFD_ABI_SEAT_BYTES);
    return fd < 0 ? fd : channel_open(channel, fd);
}

void channel_close(struct channel *channel)
{
    if (!channel->seat)
        return;
    PROFD_ABI_STORE(channel->seat->lease_ns, 0);
    madvise((char *)channel->seat + mapped_bytes(0), channel->ring_count * PROFD_ABI_RING_STRIDE,
            MADV_REMOVE);
    munmap(channel->seat, mapped_bytes(channel->ring_count));
    *channel = (struct channel){0};
}

void channel_grow(struct channel *channel)
{
    uint32_t count = channel->seat ? PROFD_ABI_LOAD(channel->seat->ring_count) : 0;
    count = MIN(count, PROFD_ABI_THREADS);
    void *seat = count > channel->ring_count
                     ? mremap(channel->seat, mapped_bytes(channel->ring_count), mapped_bytes(count),
                              MREMAP_MAYMOVE)
                     : MAP_FAILED;
    if (seat != MAP_FAILED)
        *channel = (struct channel){seat, count};
}
