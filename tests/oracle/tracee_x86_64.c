#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "tests/oracle/tracee.h"

#define MAX_INSTRUCTION_BYTES 15
#define DIRECT_CALL_BYTES 5
#define SYSCALL_BYTES 2

void tracee_read_registers(struct tracee *tracee)
{
    struct user_regs_struct all;
    REQUIRE(ptrace(PTRACE_GETREGS, tracee->tid, 0, &all) == 0);
    tracee->registers = (struct registers){{all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi,
                                            all.rbp, all.rsp, all.r8, all.r9, all.r10, all.r11,
                                            all.r12, all.r13, all.r14, all.r15, all.rip}};
}

/* A call is known by its effect: it pushes the address after itself, and goes elsewhere. */
void tracee_follow(const struct tracee *tracee, const struct registers *before, call_list *calls)
{
    uint64_t sp = tracee->registers.value[REGISTER_SP], pushed;
    while (calls->count && calls->items[calls->count - 1].slot < sp)
        calls->count--;
    if (sp + sizeof pushed != before->value[REGISTER_SP])
        return;
    REQUIRE(pread(tracee->memory, &pushed, sizeof pushed, (off_t)sp) == sizeof pushed);
    uint64_t from = before->value[REGISTER_PC], pc = tracee->registers.value[REGISTER_PC];
    /* musl's _start calls the function that comes right after it. */
    bool elsewhere = pc < from || pc > pushed || (pc == pushed && pc - from == DIRECT_CALL_BYTES);
    if (pushed - from - 1 < MAX_INSTRUCTION_BYTES && elsewhere)
        REQUIRE(ARRAY_PUSH(calls, (struct call){sp, pushed}) == 0);
}

bool tracee_made_system_call(const struct tracee *tracee, const struct registers *before)
{
    char code[SYSCALL_BYTES];
    uint64_t from = before->value[REGISTER_PC];
    return tracee->registers.value[REGISTER_PC] == from + SYSCALL_BYTES &&
           pread(tracee->memory, code, sizeof code, (off_t)from) == sizeof code &&
           memcmp(code, "\x0f\x05", sizeof code) == 0;
}
