#include "daemon/markers/left_maps.h"

#include <linux/capability.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "daemon/target/mapped_file.h"

/* The mappings of a process that the kernel has shown to have this very one, as after a fork. */
static const struct address_space *find_relative(const struct roster *roster,
                                                 const struct maps_entry *entry)
{
    ARRAY_EACH (process, &roster->processes)
        if (address_space_find_file((*process)->space, entry))
            return (*process)->space;
    return NULL;
}

/* Otherwise a process that could open the hall is of profd's user for good, and reads as much. */
static bool has_rights_to_give_up(void)
{
    return geteuid() == 0 || access_has_capability(CAP_SETUID) ||
           access_has_capability(CAP_SETGID) || access_has_capability(CAP_DAC_OVERRIDE) ||
           access_has_capability(CAP_DAC_READ_SEARCH);
}

struct address_space *left_maps_read(const struct roster *roster, const struct profd_abi_seat *seat)
{
    struct address_space *space = address_space_create(roster->context.modules);
    if (!space || !seat || !access_is_admin(&roster->context.owner))
        return space;
    AUTO_FREE char *text = strndup(seat->maps, sizeof seat->maps);
    bool wary = has_rights_to_give_up();
    struct maps_entry entry;
    for (char *cursor = text; cursor && maps_next(&cursor, &entry);) {
        if (entry.access[2] != 'x' || !entry.inode || entry.start >= entry.end)
            continue;
        const struct address_space *relative = find_relative(roster, &entry);
        if (!relative && wary && !mapped_file_is_public(&entry))
            entry.inode = MAPPED_FILE_NO_INODE;
        address_space_add(space, -1, &entry, relative);
    }
    address_space_seal(space, 0);
    return space;
}
