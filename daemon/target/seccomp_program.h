/* Reads a seccomp filter's code, to tell what it would do to a system call. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct seccomp_call {
    const char *name;
    long number;
    uint64_t fixed; /* a bit for each argument that always has the value given here */
    long arguments[6];
    bool may_fail; /* an error in its place does no harm */
};

/* Whether the call is allowed, whatever its other arguments and wherever it is made from. `arch` is
 * an AUDIT_ARCH value, and `count` at most BPF_MAXINSNS. */
bool seccomp_program_allows(const struct sock_filter *code, size_t count, uint32_t arch,
                            const struct seccomp_call *call);
