/* The state of a system call, as a stopped thread's registers show it. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

/* Results that the kernel turns into a restart, or into EINTR, on the way to user mode. */
enum {
    ERESTARTSYS = 512,           /* EINTR if a handler without SA_RESTART runs */
    ERESTARTNOINTR = 513,        /* always restarted */
    ERESTARTNOHAND = 514,        /* EINTR if any handler runs */
    ERESTART_RESTARTBLOCK = 516, /* the same, but restarted through restart_syscall */
};

static inline bool restart_in_syscall(const struct user_regs_struct *registers)
{
    return (long)registers->orig_rax >= 0;
}

enum {
    SYSCALL_BYTES = 2,
    SYSCALL_INSTRUCTION = 0x050f,
    USER_CS = 0x33
};

/* Whether it is in 64-bit code, and in no 32-bit system call. `memory` is its file in procfs. */
static inline bool restart_is_native(const struct user_regs_struct *registers, int memory)
{
    uint16_t instruction = 0;
    return registers->cs == USER_CS &&
           (!restart_in_syscall(registers) || (pread(memory, &instruction, sizeof instruction,
                                                     (off_t)registers->rip - SYSCALL_BYTES) > 0 &&
                                               instruction == SYSCALL_INSTRUCTION));
}

/* epoll_wait, sigtimedwait and socket calls with a timeout fail with EINTR after any stop. This
 * leaves them that result only if a handler runs. close has freed its descriptor by then. */
static inline bool restart_cure_eintr(struct user_regs_struct *registers)
{
    if (!restart_in_syscall(registers) || (long)registers->rax != -EINTR ||
        registers->orig_rax == SYS_close)
        return false;
    registers->rax = -ERESTARTNOHAND;
    return true;
}
