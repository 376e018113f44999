#include "daemon/markers/hall.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define LINK_PREFIX "/memfd:"
#define DESCRIPTOR_SHARE 3 /* sampling needs descriptors too */

static rlim_t soft_limit(int resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

static int make_file(const struct hall *hall, size_t bytes, char path[sizeof hall->offer.path])
{
    if (bytes > soft_limit(RLIMIT_FSIZE)) /* it is sparse, but would raise SIGXFSZ */
        return -EFBIG;
    AUTO_CLOSE int fd =
        memfd_create(hall->offer.link + strlen(LINK_PREFIX), MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)bytes) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -errno;
    snprintf(path, sizeof hall->offer.path, "/proc/%d/fd/%d", getpid(), fd);
    return take_fd(&fd);
}

/* Puts a new seat in a place that has none. */
static bool set_seat(struct hall *hall, uint32_t index)
{
    int fd = make_file(hall, PROFD_ABI_SEAT_BYTES, hall->lobby->paths[index]);
    hall->seats[index] = MAX(fd, -1);
    PROFD_ABI_STORE(hall->lobby->pids[index], fd < 0 ? -1 : 0);
    return fd >= 0;
}

static void add_seats(struct hall *hall, uint32_t count)
{
    rlim_t last_fd = soft_limit(RLIMIT_NOFILE) / DESCRIPTOR_SHARE;
    while (hall->seat_count < count &&
           (!hall->seat_count || (rlim_t)hall->seats[hall->seat_count - 1] < last_fd) &&
           set_seat(hall, hall->seat_count))
        PROFD_ABI_STORE(hall->lobby->seat_count, ++hall->seat_count);
}

static int furnish(struct hall *hall)
{
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) < 0)
        return -errno;
    snprintf(hall->offer.link, sizeof hall->offer.link, LINK_PREFIX PROFD_ABI_MEMFD "-%016" PRIx64,
             token);
    hall->fd = make_file(hall, PROFD_ABI_PAGE_BYTES, hall->offer.path);
    if (hall->fd < 0)
        return hall->fd;
    void *lobby = mmap(NULL, PROFD_ABI_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, hall->fd, 0);
    if (lobby == MAP_FAILED)
        return -errno;
    hall->lobby = lobby;
    return 0;
}

int hall_create(uint32_t first_seats, uint32_t most_seats, struct hall **result)
{
    struct hall *hall = calloc(1, sizeof *hall);
    if (!hall)
        return -ENOMEM;
    hall->fd = -1;
    hall->created_ns = clock_now_ns();
    int failure = furnish(hall);
    if (failure < 0) {
        hall_destroy(hall);
        return failure;
    }
    hall->most_seats = most_seats;
    add_seats(hall, first_seats);
    *result = hall;
    return 0;
}

void hall_destroy(struct hall *hall)
{
    if (!hall)
        return;
    for (uint32_t i = 0; i < hall->seat_count; i++) {
        /* Whoever has just sat down finds its lease over, and keeps no memory alive. */
        if (__atomic_exchange_n(&hall->lobby->pids[i], -1, __ATOMIC_ACQ_REL) > 0)
            fallocate(hall->seats[i], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                      PROFD_ABI_SEAT_BYTES);
        cleanup_close(&hall->seats[i]);
    }
    if (hall->lobby)
        munmap(hall->lobby, PROFD_ABI_PAGE_BYTES);
    cleanup_close(&hall->fd);
    free(hall);
}

bool hall_stands(const struct profd_abi_offer *offer)
{
    char path[sizeof offer->path], link[sizeof offer->link] = "";
    snprintf(path, sizeof path, "%.*s", (int)sizeof path - 1, offer->path);
    /* The path is the target's word, so it may lead nowhere but to a descriptor. */
    int end = 0;
    sscanf(path, "/proc/%*[0-9]/fd/%*[0-9]%n", &end);
    return end && !path[end] && readlink(path, link, sizeof link - 1) > 0 && offer->link[0] &&
           !strncmp(link, offer->link, strnlen(offer->link, sizeof link));
}

static uint64_t read_joined_ns(int seat)
{
    uint64_t time_ns;
    return pread(seat, &time_ns, sizeof time_ns, offsetof(struct profd_abi_seat, joined_ns)) < 0
               ? 0
               : time_ns;
}

bool hall_admit(struct hall *hall, struct arrival *arrival)
{
    uint32_t arrivals = PROFD_ABI_LOAD(hall->lobby->arrivals);
    if (arrivals == hall->arrivals)
        return false;
    add_seats(hall, hall->most_seats);
    int found = -1;
    bool settling = false;
    for (uint32_t i = 0; i < hall->seat_count; i++) {
        struct arrival each = {0, PROFD_ABI_LOAD(hall->lobby->pids[i]), hall->seats[i]};
        if (each.pid <= 0)
            continue;
        each.joined_ns = read_joined_ns(each.fd);
        if (!each.joined_ns) {
            settling = true;
            if (kill(each.pid, 0) < 0 && errno == ESRCH && !read_joined_ns(each.fd)) {
                close(each.fd);
                set_seat(hall, i);
            }
        } else if (found < 0 || each.joined_ns < arrival->joined_ns) {
            *arrival = each;
            found = (int)i;
        }
    }
    if (found >= 0)
        set_seat(hall, (uint32_t)found);
    else if (!settling)
        hall->arrivals = arrivals;
    return found >= 0;
}
