/* The code that each process of a census has mapped, as of the event being read. */
#include <errno.h>
#include <fcntl.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/bpf/census.h"
#include "daemon/target/mapped_file.h"

#define READING_INTERVAL_NS NS_PER_S
enum {
    ANCESTORS_TRIED = 8
};

/* Takes the reference. */
static void set_space(struct member *member, struct address_space *space)
{
    address_space_release(member->space);
    member->space = space;
    member->space_serial++;
}

/* Whether profd can read more than the recording's owner may. */
static bool is_restricted(const struct census *census)
{
    return !access_is_admin(&census->context->owner);
}

void census_read_code(struct census *census, struct member *member)
{
    AUTO_CLOSE int dir = procfs_open(member->pid);
    struct process process = process_view(census->context, member->pid, member->record, dir);
    member->space_doubtful = false;
    member->next_reading_ns = clock_now_ns() + READING_INTERVAL_NS;
    if (dir < 0)
        return;
    /* The old list spares opening its files again, and keeps what names generated code. */
    process.space = address_space_hold(member->space);
    if (process_open(&process, NULL) == 0)
        set_space(member, address_space_hold(process.space));
    member->denied = process.refused == LOSS_DENIED;
    member->parent_pid = member->parent_pid ?: process.stat.parent;
    struct books_process *record = &census->context->books->processes.items[member->record];
    if (record->pid == member->pid) {
        record->parent_pid = member->parent_pid;
        if (member->denied && is_restricted(census))
            record->command = 0; /* hidepid may keep it from the owner */
    }
    process_close(&process);
}

void census_inherit_code(struct member *child, const struct member *parent)
{
    set_space(child, address_space_hold(parent->space));
    child->space_doubtful = parent->space_doubtful;
    child->denied = parent->denied;
}

static int open_if_rooted(pid_t pid)
{
    AUTO_CLOSE int dir = procfs_open(pid);
    return dir >= 0 && faccessat(dir, "root", F_OK, AT_EACCESS) == 0 ? take_fd(&dir) : -ESRCH;
}

/* A path means what it did under the process's root. Once the process is gone, its nearest live
 * ancestor most likely has the same one. With none, it is tried under profd's own. */
static int open_relative(const struct census *census, const struct member *member)
{
    for (int i = 0; member && i < ANCESTORS_TRIED; i++) {
        int dir = open_if_rooted(member->parent_pid);
        if (dir >= 0)
            return dir;
        member = census_find(census, member->parent_pid);
    }
    return -ESRCH;
}

/* A file that is built again at once, as by a configure script, often gets its old inode back. */
static bool is_newer(const struct mapping *mapping, uint64_t mapped_ns)
{
    uint64_t modified_unix_ns = mapping->image ? mapping->image->identity.modified_ns : 0;
    uint64_t now_unix_ns = clock_read_ns(CLOCK_REALTIME);
    return modified_unix_ns <= now_unix_ns &&
           now_unix_ns - modified_unix_ns < clock_now_ns() - mapped_ns;
}

/* Whether a user may have led profd to a file that is not that user's to read. */
static bool may_be_planted(const struct census *census, int dir, const struct mapping *mapping,
                           const struct maps_entry *entry)
{
    const struct image *image = mapping->image;
    if (!is_restricted(census) || !entry->inode || image->identity.device == entry->device)
        return false;
    struct stat status;
    AUTO_CLOSE int fd = mapped_file_locate(dir, entry, &census->context->owner.uid, &status);
    return fd < 0 || status.st_dev != image->identity.device ||
           status.st_ino != image->identity.inode;
}

/* The files that name generated code are those of the process's present user, and a set-uid exec
 * may have come since the report. The check is last, so that it covers what was opened. */
static void watch_generated(const struct census *census, const struct member *member,
                            struct address_space *space, int dir)
{
    address_space_watch_generated(space, dir, member->pid, member->space);
    bool is_new = space->generated && !(member->space && member->space->generated);
    if (is_new && is_restricted(census) &&
        access_check(&census->context->owner, member->pid, NULL) < 0)
        image_release(TAKE(space->generated));
}

void census_change_code(struct census *census, struct member *member,
                        const struct code_change *change)
{
    if (change->exec) {
        set_space(member, NULL);
        member->space_doubtful = member->denied = false;
        return;
    }
    if (address_space_has(member->space, &change->mapping))
        return;
    AUTO_CLOSE int dir = open_if_rooted(change->tid);
    AUTO_CLOSE int relative = dir < 0 ? open_relative(census, member) : -1;
    struct module_cache *modules = census->context->modules;
    struct maps_entry entry = change->mapping;
    int view = dir >= 0 ? dir : relative;
    struct address_space *space = address_space_with(member->space, modules, view, &entry);
    const struct mapping *mapping = address_space_find(space, entry.start);
    if (mapping && ((dir < 0 && is_newer(mapping, change->time_ns)) ||
                    may_be_planted(census, view, mapping, &entry))) {
        address_space_release(space);
        entry.inode = MAPPED_FILE_NO_INODE;
        space = address_space_with(member->space, modules, -1, &entry);
    }
    if (space && dir >= 0)
        watch_generated(census, member, space, dir);
    else if (space && member->space)
        space->generated = image_hold(member->space->generated);
    member->space_doubtful |= !space;
    if (space)
        set_space(member, space);
}

void census_check_code(struct census *census, struct member *member, uint64_t pc)
{
    if ((member->space_doubtful || !address_space_find(member->space, pc)) &&
        clock_now_ns() >= member->next_reading_ns)
        census_read_code(census, member);
}
