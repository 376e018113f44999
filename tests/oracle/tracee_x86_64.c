#include <sys/ptrace.h>
#include <sys/user.h>

#include "tests/oracle/tracee.h"

void tracee_read_registers(struct tracee *tracee)
{
    struct user_regs_struct all;
    REQUIRE(ptrace(PTRACE_GETREGS, tracee->tid, 0, &all) == 0);
    tracee->registers = (struct registers){{all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi,
                                            all.rbp, all.rsp, all.r8, all.r9, all.r10, all.r11,
                                            all.r12, all.r13, all.r14, all.r15, all.rip}};
}
