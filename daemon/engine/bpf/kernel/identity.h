/* Who a task is, whether it is covered, and whether its stacks may be shown. */
#pragma once

#include "daemon/engine/bpf/kernel/maps.h"

#define NAMESPACE_MAX_DEPTH 32
#define CGROUP_MAX_DEPTH 64
#define DUMPABLE_MASK 3

/* 0 if it has none in the daemon's namespace. */
static __noinline int32_t number_in_namespace(const struct pid *pid)
{
    uint32_t deepest = BPF_CORE_READ(pid, level);
    const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);
    for (uint32_t level = 1; level <= NAMESPACE_MAX_DEPTH && level <= deepest; level++) {
        const struct upid *upid = (const void *)(numbers + level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}

static __always_inline int32_t pid_of(const struct task_struct *task)
{
    return UNLESS_PLAIN(settings.pid_namespace)
               ? number_in_namespace(BPF_CORE_READ(task, group_leader, thread_pid))
               : task->tgid;
}

static __always_inline int32_t tid_of(const struct task_struct *task)
{
    return UNLESS_PLAIN(settings.pid_namespace)
               ? number_in_namespace(BPF_CORE_READ(task, thread_pid))
               : task->pid;
}

static __always_inline bool is_member(int32_t pid)
{
    return pid && (settings.cover == COVER_ALL || bpf_map_lookup_elem(&members, &pid));
}

/* Whether the task is covered. */
static __always_inline bool identify(const struct task_struct *task, struct thread_id *id)
{
    uint64_t address = (uint64_t)task;
    const struct thread_id *known =
        task->flags & PF_EXITING ? bpf_map_lookup_elem(&exiting, &address) : NULL;
    if (known) {
        *id = *known;
        return true;
    }
    id->pid = pid_of(task);
    if (!is_member(id->pid))
        return false;
    id->tid = tid_of(task);
    return id->tid != 0;
}

static __always_inline bool is_in_cgroup(const struct task_struct *task)
{
    if (!UNLESS_PLAIN(settings.cover == COVER_CGROUP))
        return false;
    const uint64_t *wanted = bpf_map_lookup_elem(&cgroup_id, &(uint32_t){0});
    const struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    for (int depth = 0; wanted && cgroup && depth < CGROUP_MAX_DEPTH; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == *wanted)
            return true;
        cgroup = (const void *)BPF_CORE_READ(cgroup, self.parent);
    }
    return false;
}

static __always_inline bool is_dumpable(const struct task_struct *task)
{
    if (bpf_core_field_exists(task->exec_state))
        return BPF_CORE_READ(task, exec_state, dumpable) == TASK_DUMPABLE_OWNER;
    const struct mm_struct *mm = BPF_CORE_READ(task, mm);
    const struct mm_struct___bitmap *newer = (const void *)mm;
    unsigned long flags = 0;
    if (bpf_core_field_exists(mm->flags))
        bpf_core_read(&flags, sizeof flags, &mm->flags);
    else if (bpf_core_field_exists(newer->flags))
        bpf_core_read(&flags, sizeof flags, &newer->flags);
    return (flags & DUMPABLE_MASK) == TASK_DUMPABLE_OWNER;
}

/* The kernel's rules for ptrace, for a user without capabilities. They are applied to each sample,
 * so they hold from the very moment of a set-uid exec. An exiting task has no memory to protect. */
static __always_inline bool may_show(const struct task_struct *task)
{
    if (!UNLESS_PLAIN(settings.restricted))
        return true;
    if (task->flags & PF_KTHREAD || (BPF_CORE_READ(task, mm) && !is_dumpable(task)))
        return false;
    const struct cred *cred = BPF_CORE_READ(task, real_cred);
    const struct user_namespace *space = BPF_CORE_READ(cred, user_ns);
    for (int depth = 0; depth < NAMESPACE_MAX_DEPTH && BPF_CORE_READ(space, level) > 1; depth++)
        space = BPF_CORE_READ(space, parent);
    /* Whoever makes a user namespace has every capability in it. */
    if (BPF_CORE_READ(space, level))
        return BPF_CORE_READ(space, owner.val) == settings.uid;
    uint64_t capabilities;
    return bpf_core_read(&capabilities, sizeof capabilities, &cred->cap_permitted) == 0 &&
           !capabilities && BPF_CORE_READ(cred, uid.val) == settings.uid &&
           BPF_CORE_READ(cred, euid.val) == settings.uid &&
           BPF_CORE_READ(cred, suid.val) == settings.uid &&
           BPF_CORE_READ(cred, gid.val) == settings.gid &&
           BPF_CORE_READ(cred, egid.val) == settings.gid &&
           BPF_CORE_READ(cred, sgid.val) == settings.gid;
}
