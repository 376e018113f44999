/* The fields of the kernel's types that the programs read. libbpf finds their offsets in the
 * running kernel's BTF; a name with ___ is one of the shapes that a type has had. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000
#define TASK_DEAD 0x80

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pid_namespace {
    struct {
        unsigned int inum;
    } ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct kernel_id {
    unsigned int val;
};

struct user_namespace {
    struct user_namespace *parent;
    int level;
    struct kernel_id owner;
};

struct cred {
    struct kernel_id uid, gid, suid, sgid, euid, egid;
    struct {
        uint64_t bits;
    } cap_permitted;
    struct user_namespace *user_ns;
};

struct mm_struct {
    unsigned long end_code, start_stack, arg_start, arg_end;
    unsigned long flags;
};

struct mm_struct___bitmap {
    struct {
        unsigned long first;
    } flags;
};

struct task_exec_state {
    enum task_dumpable {
        TASK_DUMPABLE_OWNER = 1
    } dumpable;
};

struct signal_struct {
    struct {
        int counter;
    } live;
    int nr_threads;
};

struct kernfs_node {
    uint64_t id;
};

struct cgroup {
    struct {
        struct cgroup_subsys_state *parent; /* the `self` of the parent, which is its first field */
    } self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct task_struct {
    unsigned int __state, flags;
    int exit_state, pid, tgid;
    struct {
        uint64_t sum_exec_runtime;
    } se;
    uint64_t start_time;
    struct mm_struct *mm;
    struct task_exec_state *exec_state;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    const struct cred *real_cred;
    char comm[16];
    struct signal_struct *signal;
    unsigned long sas_ss_sp, sas_ss_size;
    struct css_set *cgroups;
};

#pragma clang attribute pop
