/* Who may profile what: a user gets from profd only what the kernel would let that user trace.
 *
 * For profd's own user and for root, the kernel is simply asked whether profd may. For any other
 * user, the kernel's rules for ptrace are applied on that user's behalf as well. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"

/* A client, as the kernel reports it. Plain data, so it may be copied. */
struct credentials {
    pid_t pid;
    uid_t uid;
    gid_t gid;
    uint64_t start_ns; /* tells the client from a later process with its pid */
};

/* This process's own. */
struct credentials access_self(void);

/* Whether `who` may trace `pid`, and this process can. Otherwise -EPERM, or -ESRCH, with the real
 * cause and its remedy. Holds only until the process execs or changes its credentials. */
int access_check(const struct credentials *who, pid_t pid, struct error *error);

/* Whether `who` is root or this process's user, and so has all the rights that this process has. */
bool access_is_admin(const struct credentials *who);

/* access_check, for where the kernel judges profd's own right anyway: an admin's always passes. */
static inline int access_check_guest(const struct credentials *who, pid_t pid, struct error *error)
{
    return access_is_admin(who) ? 0 : access_check(who, pid, error);
}

/* Whether this process has one of the CAP_* capabilities in effect. */
bool access_has_capability(int capability);

/* kernel.yama.ptrace_scope, or -1 on a kernel without Yama. */
int access_yama_scope(void);

/* All that the verdict rests on. */
struct access_facts {
    pid_t pid;
    uid_t uid, target_uids[3]; /* the tracer's; the target's real, effective and saved */
    gid_t gid, target_gids[3];
    bool capable; /* the tracer has CAP_SYS_PTRACE */
    bool dumpable, more_capabilities, descendant;
    enum {
        ACCESS_SAME_NAMESPACE,
        ACCESS_OWNED_NAMESPACE, /* the target's user namespace is one that the tracer's user made */
        ACCESS_FOREIGN_NAMESPACE,
    } namespace;
    int yama_scope;
};

/* The kernel's rules: 0, or -EPERM with the first one that forbids it. */
int access_judge(const struct access_facts *facts, struct error *error);
