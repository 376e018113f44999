/* Which processes are covered, and how those that were there first come into the census. */
#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/bpf/state.h"

#define CGROUP_CHECK_NS (50 * NS_PER_MS)

int coverage_plan(struct bpf_engine *self, struct settings *settings, struct error *error)
{
    const struct scope *scope = &self->context->scope;
    if (scope->kind == SCOPE_PROCESS) {
        settings->cover = self->context->sampling.children ? COVER_TREE : COVER_LISTED;
        return 0;
    }
    /* A profile's first process stands for its target. */
    struct process_context *context = self->census.context;
    if (books_add_process(context->books, 0, 0) == PROFILE_NONE)
        return error_system(error, -ENOMEM, "cannot start the BPF engine");
    context->books->processes.items[0].name = string_pool_intern(context->strings, scope->name);
    settings->cover = scope->kind == SCOPE_ALL ? COVER_ALL : COVER_CGROUP;
    if (scope->kind == SCOPE_ALL)
        return 0;
    return scope->kind == SCOPE_UNIT ? cgroup_find_unit(scope->name, &self->cgroup, error)
                                     : cgroup_find(scope->name, &self->cgroup, error);
}

/* The kernel is told first, so that nothing can happen between the reading and its reports. */
static struct member *enlist(struct bpf_engine *self, pid_t pid, const struct process *known)
{
    struct member *member =
        probe_add_member(self->loader.probe, pid) < 0
            ? NULL
            : census_add(&self->census, pid, 0, known ? known->record : PROFILE_NONE);
    if (!member)
        return NULL;
    member->space = known ? address_space_hold(known->space) : NULL;
    census_read_code(&self->census, member);
    return member;
}

static bool count_from_now(struct bpf_engine *self, struct member *member)
{
    const struct process *known = roster_find(self->context->roster, member->pid);
    bool live = census_begin(member);
    if (known && known->record == member->record)
        census_succeed(&self->census, member, known, !self->fresh);
    if (!live)
        census_end(&self->census, member, true);
    return live;
}

static bool join(struct bpf_engine *self, struct member *member)
{
    struct books_process *record = &self->census.context->books->processes.items[member->record];
    if (record->pid == member->pid)
        record->joined_ns = clock_now_ns();
    return count_from_now(self, member);
}

struct member *coverage_adopt(struct bpf_engine *self, pid_t pid)
{
    clockid_t clock;
    struct member *member = clock_getcpuclockid(pid, &clock) ? NULL : enlist(self, pid, NULL);
    return member && join(self, member) ? member : NULL;
}

static int enlist_all(struct bpf_engine *self, const pid_list *pids)
{
    ARRAY_EACH (pid, pids) {
        if (census_find(&self->census, *pid))
            continue;
        if (probe_add_member(self->loader.probe, *pid) == -E2BIG)
            self->left_out = true;
        else if (!enlist(self, *pid, NULL))
            return -ENOMEM;
    }
    return 0;
}

static int enlist_roster(struct bpf_engine *self)
{
    ARRAY_EACH (process, &self->context->roster->processes)
        if ((*process)->fate != PROCESS_GONE && process_read_stat(*process) == 0 &&
            !enlist(self, (*process)->pid, *process))
            return -ENOMEM;
    pid_list children = {0};
    int result = 0;
    /* The list grows as it is read. Whatever a member forks from now on is reported. */
    for (size_t i = 0; self->context->sampling.children && i < self->census.members.count; i++) {
        AUTO_CLOSE int dir = procfs_open(self->census.members.items[i]->pid);
        if (result == 0 && dir >= 0 && procfs_children(dir, &children) == 0)
            result = enlist_all(self, &children);
    }
    ARRAY_FREE(&children);
    return result;
}

static int enlist_scope(struct bpf_engine *self)
{
    pid_list pids = {0};
    int result;
    if (self->context->scope.kind == SCOPE_ALL) {
        result = procfs_processes(&pids);
    } else {
        self->cgroup_id = cgroup_id(&self->cgroup);
        result = probe_set_cgroup(self->loader.probe, self->cgroup_id)
                     ?: cgroup_processes(&self->cgroup, &pids);
    }
    result = result ?: enlist_all(self, &pids);
    ARRAY_FREE(&pids);
    return result;
}

int coverage_begin(struct bpf_engine *self)
{
    uint64_t begun_ns = clock_now_ns();
    /* Reading mappings is slow, so the counting begins only after all are read. */
    int result =
        self->context->scope.kind == SCOPE_PROCESS ? enlist_roster(self) : enlist_scope(self);
    if (result < 0)
        return result;
    if (self->first) {
        self->context->intake->start_ns = clock_now_ns();
        bpf_engine_profile(self)->recording.start_unix_ns = clock_read_ns(CLOCK_REALTIME);
    }
    result = probe_start_sampling(self->loader.probe);
    ARRAY_EACH (member, &self->census.members)
        count_from_now(self, *member);
    return procfs_descriptors_ran_out() >= begun_ns ? -EMFILE : result;
}

void coverage_watch(struct bpf_engine *self, uint64_t now_ns)
{
    if (self->loader.options.settings.cover != COVER_CGROUP ||
        now_ns < self->cgroup_checked_ns + CGROUP_CHECK_NS)
        return;
    self->cgroup_checked_ns = now_ns;
    uint64_t id = cgroup_id(&self->cgroup);
    if (!id || id == self->cgroup_id)
        return;
    size_t known = self->census.members.count;
    enlist_scope(self);
    for (size_t i = known; i < self->census.members.count; i++)
        join(self, self->census.members.items[i]);
}
