#include <elf.h>
#include <string.h>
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

/* A step between an exclusive load and its store makes that fail, for ever. So it is done here. */
static void finish_exclusive_store(const struct tracee *tracee, uint32_t word)
{
    uint64_t x[34]; /* x0 to x30, sp, pc and pstate */
    struct iovec vector = {x, sizeof x};
    REQUIRE(ptrace(PTRACE_GETREGSET, tracee->tid, NT_PRSTATUS, &vector) == 0);
    uint64_t address = x[word >> 5 & 31], value = (word & 31) == 31 ? 0 : x[word & 31];
    long there = ptrace(PTRACE_PEEKDATA, tracee->tid, address, NULL);
    memcpy(&there, &value, 1U << (word >> 30));
    x[word >> 16 & 31] = 0;
    REQUIRE(ptrace(PTRACE_POKEDATA, tracee->tid, address, there) == 0 &&
            ptrace(PTRACE_SETREGSET, tracee->tid, NT_PRSTATUS, &vector) == 0);
}

/* A call is a bl or a blr. It has returned when the thread is after it, with the sp that it had. */
void tracee_follow(const struct tracee *tracee, const struct registers *before, call_list *calls)
{
    uint64_t sp = tracee->registers.value[REGISTER_SP], pc = tracee->registers.value[REGISTER_PC];
    uint32_t word = instruction_at(tracee, before);
    if (pc == before->value[REGISTER_PC]) /* a step may be reported twice */
        return;
    if ((word & 0x3fe07c00) == 0x08007c00)
        finish_exclusive_store(tracee, word);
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
