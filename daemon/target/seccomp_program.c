/* Jumps only go forward, so one pass finds every instruction that can be reached. Where a value is
 * not known, both branches are taken. */
#include "daemon/target/seccomp_program.h"

#include <linux/seccomp.h>
#include <string.h>

struct value {
    bool known;
    uint32_t word;
};

/* At an instruction. The index register and the scratch words are never known. */
struct state {
    bool reached;
    struct value accumulator;
};

static void reach(struct state *states, size_t count, size_t at, struct value value)
{
    if (at >= count) /* the kernel has refused such code */
        return;
    const struct value *old = &states[at].accumulator;
    value.known &= !states[at].reached || (old->known && old->word == value.word);
    states[at] = (struct state){true, value};
}

static struct value load(uint32_t offset, uint32_t arch, const struct seccomp_call *call)
{
    if (offset == offsetof(struct seccomp_data, nr))
        return (struct value){true, (uint32_t)call->number};
    if (offset == offsetof(struct seccomp_data, arch))
        return (struct value){true, arch};
    size_t place = offset - offsetof(struct seccomp_data, args);
    struct value value = {place < sizeof call->arguments && call->fixed >> place / 8 & 1};
    if (value.known)
        memcpy(&value.word, (const char *)call->arguments + (place & ~(size_t)3),
               sizeof value.word);
    return value;
}

static struct value compute(const struct sock_filter *step, struct value value, uint32_t arch,
                            const struct seccomp_call *call)
{
    switch (step->code) {
    case BPF_LD | BPF_W | BPF_ABS:
        return load(step->k, arch, call);
    case BPF_LD | BPF_IMM:
        return (struct value){true, step->k};
    case BPF_ALU | BPF_AND | BPF_K:
        return (struct value){value.known || !step->k, value.word & step->k};
    case BPF_MISC | BPF_TAX:
    case BPF_ST:
        return value;
    default:
        return (struct value){false};
    }
}

static bool holds(const struct sock_filter *step, uint32_t word)
{
    int test = BPF_OP(step->code);
    return test == BPF_JEQ   ? word == step->k
           : test == BPF_JGT ? word > step->k
           : test == BPF_JGE ? word >= step->k
                             : word & step->k;
}

static bool returns_allow(const struct sock_filter *step, struct value value, bool may_fail)
{
    value = BPF_RVAL(step->code) == BPF_K ? (struct value){true, step->k} : value;
    uint32_t action = value.word & SECCOMP_RET_ACTION_FULL;
    return value.known && (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ||
                           (may_fail && action == SECCOMP_RET_ERRNO));
}

/* A stub finishes the program's own transfers, so no filter may ask where any call comes from. */
static bool loads_address(const struct sock_filter *step)
{
    return step->code == (BPF_LD | BPF_W | BPF_ABS) &&
           step->k / 8 == offsetof(struct seccomp_data, instruction_pointer) / 8;
}

bool seccomp_program_allows(const struct sock_filter *code, size_t count, uint32_t arch,
                            const struct seccomp_call *call)
{
    struct state states[BPF_MAXINSNS];
    memset(states, 0, count * sizeof *states);
    reach(states, count, 0, (struct value){true, 0});
    for (size_t at = 0; at < count; at++) {
        const struct sock_filter *step = &code[at];
        if (loads_address(step))
            return false;
        if (!states[at].reached)
            continue;
        struct value value = states[at].accumulator;
        if (BPF_CLASS(step->code) == BPF_RET) {
            if (!returns_allow(step, value, call->may_fail))
                return false;
        } else if (BPF_CLASS(step->code) != BPF_JMP) {
            reach(states, count, at + 1, compute(step, value, arch, call));
        } else if (BPF_OP(step->code) == BPF_JA) {
            reach(states, count, at + 1 + step->k, value);
        } else {
            bool decided = value.known && BPF_SRC(step->code) == BPF_K;
            if (!decided || holds(step, value.word))
                reach(states, count, at + 1 + step->jt, value);
            if (!decided || !holds(step, value.word))
                reach(states, count, at + 1 + step->jf, value);
        }
    }
    return true;
}
