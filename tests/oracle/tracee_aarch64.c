#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/oracle/tracee.h"

void tracee_read_registers(struct tracee *tracee)
{
    struct iovec vector = {&tracee->registers, sizeof tracee->registers};
    REQUIRE(ptrace(PTRACE_GETREGSET, tracee->tid, NT_PRSTATUS, &vector) == 0);
}

static uint32_t instruction_at(const struct tracee *tracee, const struct registers *registers)
{
    uint32_t word = 0;
    REQUIRE(pread(tracee->memory, &word, sizeof word, (off_t)registers->value[REGISTER_PC]) > 0);
    return word;
}

/* A call is a bl or a blr. It has returned when the thread is after it, with the sp that it had. */
void tracee_follow(const struct tracee *tracee, const struct registers *before, call_list *calls)
{
    uint64_t sp = tracee->registers.value[REGISTER_SP], pc = tracee->registers.value[REGISTER_PC];
    uint32_t word = instruction_at(tracee, before);
    if ((word & 0xfc000000) == 0x94000000 || (word & 0xfeff0000) == 0xd63f0000) {
        REQUIRE(ARRAY_PUSH(calls, (struct call){sp, before->value[REGISTER_PC] + 4}) == 0);
        return;
    }
    while (calls->count && calls->items[calls->count - 1].slot < sp)
        calls->count--;
    const struct call *last = calls->count ? &calls->items[calls->count - 1] : NULL;
    if (last && last->slot == sp && last->return_address == pc)
        calls->count--;
}

bool tracee_made_system_call(const struct tracee *tracee, const struct registers *before)
{
    return instruction_at(tracee, before) == 0xd4000001;
}
