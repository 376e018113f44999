#include "daemon/engine/signal/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "daemon/engine/signal/lifeline.h"
#include "daemon/target/memfd.h"

enum {
    SPARE_TABLE_BYTES = 16 << 20,
    MAX_VIEW_BYTES = 512 << 20,
    MEGABYTE = 1 << 20
};

size_t shared_view_bytes(const struct address_space *space)
{
    /* Tables take about a quarter of their code's size. The spare is for later libraries. */
    size_t bytes = SPARE_TABLE_BYTES;
    ARRAY_EACH (mapping, &space->mappings)
        bytes += mapping->has_elf ? (mapping->end - mapping->start) / 2 : 0;
    return bytes < MAX_VIEW_BYTES ? bytes & -MEGABYTE : MAX_VIEW_BYTES;
}

/* Takes `memfd`. */
static int adopt(struct shared *shared, int memfd, size_t view_bytes)
{
    AUTO_CLOSE int fd = memfd;
    /* Only a memfd can be sealed. A file that shrank would give the daemon SIGBUS. */
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) < 0 ||
        ftruncate(fd, (off_t)view_bytes) < 0)
        return -errno;
    char *entry = mmap(NULL, LIFELINE_ENTRY_BYTES + AGENT_CONTROL_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (entry == MAP_FAILED)
        return -errno;
    struct agent_control *control = mmap(entry + LIFELINE_ENTRY_BYTES, AGENT_CONTROL_BYTES,
                                         PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    int result = control == MAP_FAILED ? -errno : lifeline_hold(&control->owner);
    if (result < 0) {
        munmap(entry, LIFELINE_ENTRY_BYTES + AGENT_CONTROL_BYTES);
        return result;
    }
    *shared = (struct shared){control, take_fd(&fd), .view_bytes = view_bytes,
                              .used_bytes = AGENT_CONTROL_BYTES};
    return 0;
}

int shared_open(struct shared *shared, const struct process *process, pid_t tid, int target_fd,
                size_t view_bytes)
{
    AUTO_CLOSE int dir = procfs_open_thread(process->dir, tid);
    int fd = dir < 0 ? dir : memfd_borrow(dir, target_fd, AGENT_MEMFD_NAME, 0);
    return fd < 0 ? fd : adopt(shared, fd, view_bytes);
}

int shared_create(struct shared *shared, struct agent_call *call)
{
    struct stat status;
    AUTO_CLOSE int fd = memfd_create(AGENT_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    call->setup.inode = status.st_ino;
    snprintf(call->setup.path, sizeof call->setup.path, "/proc/%d/fd/%d", getpid(), fd);
    return adopt(shared, take_fd(&fd), call->setup.view_bytes);
}

void shared_close(struct shared *shared)
{
    if (!shared->control)
        return;
    lifeline_drop(&shared->control->owner);
    munmap((char *)shared->control - LIFELINE_ENTRY_BYTES,
           LIFELINE_ENTRY_BYTES + AGENT_CONTROL_BYTES);
    close(shared->fd);
    ARRAY_EACH (table, &shared->tables)
        image_release(table->image);
    ARRAY_FREE(&shared->tables);
    *shared = (struct shared){0};
}

/* Tables are only ever added, since a handler may be reading any. Returns its offset, or 0. */
static uint64_t share_table(struct shared *shared, struct image *image,
                            const struct unwind_table *table)
{
    ARRAY_EACH (known, &shared->tables)
        if (known->image == image)
            return known->offset;
    size_t bytes = unwind_table_bytes(table);
    struct shared_table added = {image, shared->used_bytes};
    if (bytes > shared->view_bytes - shared->used_bytes ||
        pwrite(shared->fd, table, bytes, (off_t)added.offset) != (ssize_t)bytes)
        added.offset = 0;
    if (ARRAY_PUSH(&shared->tables, added) < 0)
        return 0;
    image_hold(image);
    if (added.offset)
        shared->used_bytes += (bytes + 63) & -64;
    return added.offset;
}

void shared_publish(struct shared *shared, const struct process *process)
{
    struct address_space *space = process->space;
    address_space_update(space);
    if (shared->space_serial == process->space_serial &&
        shared->regions_version == space->regions_version)
        return;
    AUTO_FREE struct walk_region *regions = calloc(space->regions.count + 1, sizeof *regions);
    if (!regions)
        return;
    uint32_t count = 0;
    ARRAY_EACH (region, &space->regions) {
        uint64_t offset = region->table
                              ? share_table(shared, address_space_find(space, region->start)->image,
                                            region->table)
                              : 0;
        if (count == AGENT_MAX_REGIONS || (region->table && !offset))
            continue; /* stacks through it are copied, and finished here */
        regions[count] = *region;
        regions[count++].table = offset ? (const void *)(shared->address + offset) : NULL;
    }
    /* Word by word: a handler that is reading must never see half of a pointer. */
    struct agent_control *control = shared->control;
    control->sequence = ++shared->sequence;
    atomic_thread_fence(memory_order_release);
    for (uint32_t i = 0; i < count; i++) {
        volatile struct walk_region *region = &control->regions[i];
        region->start = regions[i].start;
        region->end = regions[i].end;
        region->bias = regions[i].bias;
        region->table = regions[i].table;
    }
    control->region_count = count;
    control->sequence = ++shared->sequence;
    shared->space_serial = process->space_serial;
    shared->regions_version = space->regions_version;
}

struct ring *shared_map_ring(struct shared *shared, uint32_t slot)
{
    off_t offset = (off_t)(shared->view_bytes + slot * RING_MAPPING_BYTES);
    if (slot >= shared->ring_count && ftruncate(shared->fd, offset + (off_t)RING_MAPPING_BYTES) < 0)
        return NULL;
    if (slot >= shared->ring_count)
        shared->ring_count = slot + 1;
    void *ring =
        mmap(NULL, RING_MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, shared->fd, offset);
    return ring == MAP_FAILED ? NULL : ring;
}

void *shared_map_after(struct shared *shared, size_t bytes)
{
    off_t offset = (off_t)shared->view_bytes;
    void *part = ftruncate(shared->fd, offset + (off_t)bytes) < 0
                     ? MAP_FAILED
                     : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, shared->fd, offset);
    return part == MAP_FAILED ? NULL : part;
}
