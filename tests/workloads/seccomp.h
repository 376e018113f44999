/* Seccomp filters made from a list of system calls. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/workloads/workload.h"

#define MAX_FILTERED_CALLS 64

static inline void load_filter(struct sock_filter *code, size_t length)
{
    struct sock_fprog program = {.len = length, .filter = code};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
}

/* In every thread, the listed system calls get the action `listed`, and all others `others`. */
static inline void install_filter(const int *calls, size_t count, uint32_t listed, uint32_t others)
{
    struct sock_filter code[MAX_FILTERED_CALLS + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    CHECK(count <= MAX_FILTERED_CALLS);
    for (size_t i = 0; i < count; i++)
        code[1 + i] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], count - i, 0);
    code[1 + count] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
    code[2 + count] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
    load_filter(code, count + 3);
}
