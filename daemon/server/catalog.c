#include "daemon/server/catalog.h"

#include <errno.h>
#include <string.h>

enum {
    MAX_NAMED_TARGETS = 8
};

bool catalog_shows(const struct catalog *catalog, const struct target_info *target)
{
    return target && !target->kept &&
           (access_is_admin(&catalog->who) || target->owner == catalog->who.uid);
}

const struct target_info *catalog_target(const struct catalog *catalog, uint32_t id)
{
    ARRAY_EACH (target, &catalog->listing->targets)
        if (target->id == id && catalog_shows(catalog, target))
            return target;
    return NULL;
}

const struct recording_info *catalog_newest(const struct catalog *catalog, uint32_t target)
{
    for (size_t i = catalog->listing->recordings.count; i-- > 0;)
        if (catalog->listing->recordings.items[i].target == target)
            return &catalog->listing->recordings.items[i];
    return NULL;
}

static int refuse_choice(const struct catalog *catalog, const struct request *request,
                         struct error *error)
{
    struct error names = {""};
    size_t count = 0;
    ARRAY_EACH (target, &catalog->listing->targets)
        if (catalog_shows(catalog, target) && count++ < MAX_NAMED_TARGETS)
            error_set(&names, 0, "%s%s%d (%s)", names.message, count > 1 ? ", " : "", target->pid,
                      target_name(target));
    const char *more = count > MAX_NAMED_TARGETS ? ", ..." : "";
    if (!count)
        return error_set(error, -ENOENT, "no process is attached; `profd attach PID` attaches one");
    if (request->pid)
        return error_set(error, -ENOENT, "process %d is not attached; the targets are %s%s",
                         request->pid, names.message, more);
    return error_set(error, -ENOTUNIQ, "there are %zu targets: %s%s; choose one with --pid%s",
                     count, names.message, more,
                     request_wants_snapshot(request) ? "" : ", or give --all");
}

int catalog_choose_target(const struct catalog *catalog, const struct request *request,
                          const struct target_info **target, struct error *error)
{
    const struct target_info *newest = NULL, *attached = NULL;
    size_t count = 0, attached_count = 0;
    ARRAY_EACH (each, &catalog->listing->targets) {
        if (!catalog_shows(catalog, each) || (request->pid && each->pid != request->pid))
            continue;
        newest = each, count++;
        if (target_is_attached(each))
            attached = each, attached_count++;
    }
    if (count == 1 || (count && request->pid))
        *target = attached ?: newest;
    else if (attached_count == 1 && request->command != REQUEST_RESET)
        *target = attached;
    else
        return refuse_choice(catalog, request, error);
    return 0;
}

static int choose_by_uid(const struct catalog *catalog, const struct request *request,
                         const struct recording_info **recording, struct error *error)
{
    size_t count = 0, length = strlen(request->recording);
    ARRAY_EACH (each, &catalog->listing->recordings) {
        if (strncmp(each->uid, request->recording, length) != 0)
            continue;
        const struct target_info *target = catalog_target(catalog, each->target);
        if (target && (!request->pid || target->pid == request->pid))
            *recording = each, count++;
    }
    if (count > 1)
        return error_set(error, -ENOTUNIQ, "%zu recordings begin with '%s'; give more of the uid",
                         count, request->recording);
    if (!count)
        return error_set(error, -ENOENT, "%s no recording '%s'; `profctl list` shows them",
                         request->pid ? "that process has" : "there is", request->recording);
    return 0;
}

int catalog_choose_recording(const struct catalog *catalog, const struct request *request,
                             const struct recording_info **recording, struct error *error)
{
    if (request->recording)
        return choose_by_uid(catalog, request, recording, error);
    const struct target_info *target = NULL;
    int result = catalog_choose_target(catalog, request, &target, error);
    if (!target)
        return result;
    *recording = catalog_newest(catalog, target->id);
    if (!*recording)
        return error_set(error, -ENOENT, "process %d has no recording; `profctl start` begins one",
                         target->pid);
    return 0;
}
