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

static int furnish(struct hall *hall)
{
    uint64_t token;
    struct rlimit limit; /* the file is sparse, but growing it past this would raise SIGXFSZ */
    if (getrandom(&token, sizeof token, 0) < 0 || getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return -errno;
    if (limit.rlim_cur < PROFD_ABI_PAGE_BYTES)
        return -EFBIG;
    hall->seat_count =
        MIN((limit.rlim_cur - PROFD_ABI_PAGE_BYTES) / PROFD_ABI_SEAT_BYTES, PROFD_ABI_SEATS);
    char name[32];
    snprintf(name, sizeof name, PROFD_ABI_MEMFD "-%016" PRIx64, token);
    hall->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (hall->fd < 0 || ftruncate(hall->fd, hall_seat_offset(hall->seat_count)) < 0 ||
        fcntl(hall->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return -errno;
    void *lobby = mmap(NULL, PROFD_ABI_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, hall->fd, 0);
    if (lobby == MAP_FAILED)
        return -errno;
    hall->lobby = lobby;
    hall->lobby->seat_count = hall->seat_count;
    snprintf(hall->offer.path, sizeof hall->offer.path, "/proc/%d/fd/%d", getpid(), hall->fd);
    snprintf(hall->offer.link, sizeof hall->offer.link, "/memfd:%s", name);
    return 0;
}

int hall_create(struct hall **result)
{
    struct hall *hall = calloc(1, sizeof *hall);
    if (!hall)
        return -ENOMEM;
    hall->fd = -1;
    hall->created_ns = clock_now_ns();
    int failure = furnish(hall);
    if (failure < 0)
        hall_destroy(hall);
    else
        *result = hall;
    return failure;
}

void hall_destroy(struct hall *hall)
{
    if (!hall)
        return;
    if (hall->lobby) {
        /* Whoever still has a seat finds its lease over, and keeps no memory alive. */
        hall->lobby->seat_count = 0;
        fallocate(hall->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  hall_seat_offset(hall->seat_count));
        munmap(hall->lobby, PROFD_ABI_PAGE_BYTES);
    }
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

bool hall_admit(struct hall *hall, struct arrival *arrival)
{
    uint32_t arrivals = __atomic_load_n(&hall->lobby->arrivals, __ATOMIC_ACQUIRE);
    if (arrivals == hall->arrivals)
        return false;
    bool found = false, settling = false;
    for (uint32_t i = 0; i < hall->seat_count; i++) {
        struct arrival each = {0, __atomic_load_n(&hall->lobby->pids[i], __ATOMIC_ACQUIRE), i};
        if (each.pid <= 0 || hall->admitted[i] ||
            pread(hall->fd, &each.joined_ns, sizeof each.joined_ns,
                  hall_seat_offset(i) + (off_t)offsetof(struct profd_abi_seat, joined_ns)) < 0)
            continue;
        if (!each.joined_ns && kill(each.pid, 0) < 0 && errno == ESRCH)
            hall_vacate(hall, i);
        settling |= !each.joined_ns;
        if (each.joined_ns && (!found || each.joined_ns < arrival->joined_ns)) {
            *arrival = each;
            found = true;
        }
    }
    if (found)
        hall->admitted[arrival->seat] = true;
    else if (!settling)
        hall->arrivals = arrivals;
    return found;
}

void hall_vacate(struct hall *hall, uint32_t seat)
{
    fallocate(hall->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, hall_seat_offset(seat),
              PROFD_ABI_SEAT_BYTES);
    hall->admitted[seat] = false;
    __atomic_store_n(&hall->lobby->pids[seat], 0, __ATOMIC_RELEASE);
}
