#include "daemon/target/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/base/cleanup.h"

static bool is_cgroup(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

/* The second place is where systemd puts it beside the hierarchies of version 1. */
static const char *find_mount(struct error *error)
{
    static const char *const places[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    for (size_t i = 0; i < LENGTH(places); i++)
        if (is_cgroup(places[i]))
            return places[i];
    error_set(error, -ENOTSUP,
              "no cgroup2 file system is mounted at /sys/fs/cgroup, and profd does not follow "
              "cgroups of version 1; attach to the main process with --children");
    return NULL;
}

static bool leads_up(const char *path)
{
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return true;
    return false;
}

int cgroup_find(const char *path, struct cgroup_place *place, struct error *error)
{
    if (leads_up(path))
        return error_set(error, -EINVAL, "a cgroup's path cannot have '..' in it: %s", path);
    const char *mount = find_mount(error);
    if (!mount)
        return -ENOTSUP;
    size_t length = strlen(mount);
    bool whole = !strncmp(path, mount, length) && (!path[length] || path[length] == '/');
    snprintf(place->path, sizeof place->path, "%s/%s", mount, whole ? path + length : path);
    if (!cgroup_id(place))
        return error_set(error, -ENOENT,
                         "there is no cgroup %s under %s; the line of /proc/PID/cgroup that begins "
                         "with 0:: names a process's",
                         path, mount);
    return 0;
}

/* Calls `visit` for a cgroup and for each one below it, until that fails. */
static int walk(const char *path, int (*visit)(const FTSENT *cgroup, void *context), void *context)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL},
                         FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
    if (!tree)
        return -errno;
    int result = 0;
    for (const FTSENT *entry; result == 0 && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_D)
            result = visit(entry, context);
    fts_close(tree);
    return result;
}

struct unit_search {
    char name[NAME_MAX + 1];
    struct cgroup_place *place;
    int rank, count; /* of the best so far; lower is better */
};

/* A manager's units lie in its slices. Another manager's lie below one of those units. */
static int consider_unit(const FTSENT *cgroup, void *context)
{
    struct unit_search *search = context;
    if (strcmp(cgroup->fts_name, search->name) != 0)
        return 0;
    int rank = 0;
    for (const FTSENT *above = cgroup->fts_parent; above->fts_level > 0; above = above->fts_parent)
        rank += strcmp(strrchr(above->fts_name, '.') ?: "", ".slice") != 0;
    if (!search->count || rank < search->rank) {
        snprintf(search->place->path, sizeof search->place->path, "%s", cgroup->fts_path);
        search->rank = rank;
        search->count = 0;
    }
    search->count += rank == search->rank;
    return 0;
}

static bool has_unit_type(const char *unit)
{
    static const char *const types[] = {".service", ".scope", ".slice",
                                        ".socket",  ".mount", ".swap"};
    for (size_t i = 0; i < LENGTH(types); i++)
        if (!strcmp(strrchr(unit, '.') ?: "", types[i]))
            return true;
    return false;
}

int cgroup_find_unit(const char *unit, struct cgroup_place *place, struct error *error)
{
    const char *mount = find_mount(error);
    if (!mount)
        return -ENOTSUP;
    struct unit_search search = {.place = place};
    snprintf(search.name, sizeof search.name, "%s%s", unit, has_unit_type(unit) ? "" : ".service");
    int result = walk(mount, consider_unit, &search);
    if (result < 0)
        return error_system(error, result, "cannot search %s", mount);
    if (!search.count)
        return error_set(error, -ENOENT,
                         "no unit %s is running; `systemctl list-units` shows those that are",
                         search.name);
    if (search.count > 1)
        return error_set(error, -ENOTUNIQ,
                         "%d units are called %s, such as %s; choose one with --cgroup",
                         search.count, search.name, place->path);
    return 0;
}

uint64_t cgroup_id(const struct cgroup_place *place)
{
    struct stat status;
    return stat(place->path, &status) == 0 && S_ISDIR(status.st_mode) && is_cgroup(place->path)
               ? status.st_ino
               : 0;
}

static int add_processes(const FTSENT *cgroup, void *context)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    AUTO_CLOSE int dir = open(cgroup->fts_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* It may have gone, or be a threaded one, whose processes are listed further up. */
    if (dir < 0 || procfs_read(dir, "cgroup.procs", &text) < 0)
        return 0;
    for (char *next = text.items, *end;; next = end) {
        pid_t pid = (pid_t)strtol(next, &end, 10); /* 0 if it is outside this PID namespace */
        if (end == next)
            return 0;
        if (pid && ARRAY_PUSH((pid_list *)context, pid) < 0)
            return -ENOMEM;
    }
}

int cgroup_processes(const struct cgroup_place *place, pid_list *pids)
{
    pids->count = 0;
    return walk(place->path, add_processes, pids);
}
