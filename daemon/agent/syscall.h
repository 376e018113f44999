/* System calls without libc. Each returns a negative errno on failure, and leaves errno alone. */
#pragma once

#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "common/abi/pages.h"
#include ARCH_HEADER(daemon/agent/syscall)

#define CACHE_LINE_BYTES 64
#define KERNEL_SA_RESTORER 0x04000000

struct kernel_sigaction {
    void (*handler)(int, siginfo_t *, void *);
    uint64_t flags;
    void (*restorer)(void);
    uint64_t mask;
};

#define SYSCALL_PADDED(name, a, b, c, d, e, f, ...)                                                \
    raw_syscall(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* Keep the list in daemon/target/seccomp.c in step with the calls that are made. */
#define SYSCALL(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

__attribute__((visibility("hidden"))) void agent_restorer(void);
