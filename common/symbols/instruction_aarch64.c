/* Every instruction is one word, and few kinds of them bear on a frame, so masks tell them apart.
 */
#include "common/symbols/instruction.h"

#include "common/abi/registers.h"

enum {
    WORD_BYTES = 4,
    LOOKBACK_WORDS = 12,
};

static uint32_t field(uint32_t word, int low, int bits)
{
    return word >> low & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t word, int low, int bits)
{
    return (int32_t)(word << (32 - low - bits)) >> (32 - bits);
}

static bool read_word(struct code_reader *reader, uint64_t address, uint32_t *word)
{
    struct cursor code = code_at(reader, address, WORD_BYTES);
    *word = cursor_u32(&code);
    return !code.failed && address % WORD_BYTES == 0;
}

/* The nearest of the instructions just before `*address` that is of this kind and writes to this
 * register, or 0. Moves `*address` there. */
static uint32_t look_back(struct code_reader *reader, uint64_t *address, uint32_t mask,
                          uint32_t kind, uint32_t number)
{
    uint32_t word;
    for (int i = 0; i < LOOKBACK_WORDS && read_word(reader, *address -= WORD_BYTES, &word); i++)
        if ((word & (mask | 31)) == (kind | number))
            return word;
    return 0;
}

static void set_sp(struct instruction *instruction, enum sp_effect effect, int64_t amount)
{
    instruction->sp = effect;
    instruction->amount = (int32_t)amount;
}

static void set_effect(struct instruction *instruction, uint32_t number, enum fp_effect effect)
{
    if (number == REGISTER_FP)
        instruction->fp = effect;
    else if (number == REGISTER_RETURN)
        instruction->link = effect;
}

static void describe_control(uint32_t word, uint64_t address, struct instruction *instruction)
{
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        instruction->control = word >> 31 ? CONTROL_CALL : CONTROL_JUMP;
        instruction->target = address + WORD_BYTES * signed_field(word, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000) {
        bool tests_bit = field(word, 25, 1); /* tbz and tbnz, and not b.cond, cbz or cbnz */
        instruction->control = CONTROL_BRANCH;
        instruction->target = address + WORD_BYTES * signed_field(word, 5, tests_bit ? 14 : 19);
    } else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret, and their signed forms */
        static const enum control controls[] = {CONTROL_JUMP, CONTROL_CALL, CONTROL_RETURN,
                                                CONTROL_TRAP};
        instruction->control = controls[field(word, 21, 2)];
    } else if ((word & 0xffe00000) == 0xd4200000) { /* brk */
        instruction->control = CONTROL_TRAP;
    } else if ((word & 0xfff00000) == 0xd5300000) { /* mrs */
        set_effect(instruction, field(word, 0, 5), FP_LOST);
    }
}

/* One register of a load or store, which is `offset` above its base register. */
static void describe_transfer(uint32_t number, bool loads, bool whole_at_sp, int64_t offset,
                              struct instruction *instruction)
{
    if (whole_at_sp)
        set_effect(instruction, number, loads ? FP_POPPED : FP_PUSHED);
    else if (loads)
        set_effect(instruction, number, FP_LOST);
    if (number == REGISTER_FP)
        instruction->fp_slot = (int32_t)offset;
    else if (number == REGISTER_RETURN)
        instruction->link_slot = (int32_t)offset;
}

static void describe_memory(uint32_t word, struct instruction *instruction)
{
    bool at_sp = field(word, 5, 5) == REGISTER_SP, vector = field(word, 26, 1);
    bool loads = field(word, 22, 1), pair = (word & 0x38000000) == 0x28000000;
    uint32_t size = field(word, 30, 2), indexing = 0; /* 1: sp moves after it, 3: before it */
    bool whole = size == (pair ? 2 : 3);
    int64_t offset = 0;
    if (pair) {
        offset = signed_field(word, 15, 7) * (4 << (vector ? size : size / 2));
        indexing = field(word, 23, 2);
    } else if ((word & 0x3b000000) == 0x39000000) {
        offset = field(word, 10, 12) << size;
    } else if ((word & 0x3b200000) == 0x38000000) {
        offset = signed_field(word, 12, 9);
        indexing = field(word, 10, 2);
    } else {
        whole = false;
        loads |= (word & 0x3b000000) == 0x18000000; /* of a literal */
    }
    if (at_sp && indexing & 1)
        set_sp(instruction, SP_MOVED, offset);
    if (vector)
        return;
    loads |= (word & 0x38800000) == 0x38800000; /* one that extends the sign */
    offset = indexing == 1 ? 0 : offset;
    describe_transfer(field(word, 0, 5), loads, whole && at_sp, offset, instruction);
    if (pair)
        describe_transfer(field(word, 10, 5), loads, whole && at_sp, offset + 8, instruction);
}

static void describe_addition(struct code_reader *reader, uint32_t word, uint64_t address,
                              struct instruction *instruction)
{
    uint32_t to = field(word, 0, 5), from = field(word, 5, 5);
    bool subtracts = field(word, 30, 1);
    int64_t amount = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
    amount = subtracts ? -amount : amount;
    if (to == REGISTER_SP) {
        set_sp(instruction,
               from == REGISTER_SP   ? SP_MOVED
               : from == REGISTER_FP ? SP_FROM_FP
                                     : SP_LOST,
               amount);
    } else if (to == REGISTER_FP && from == REGISTER_SP) {
        instruction->fp = FP_FROM_SP;
        instruction->amount = (int32_t)amount;
    } else if (!subtracts && from != REGISTER_SP) {
        uint32_t page = look_back(reader, &address, 0x9f000000, 0x90000000, from); /* adrp */
        if (page)
            instruction->reference = (address & -4096) + amount +
                                     (signed_field(page, 5, 19) * 4 + field(page, 29, 2)) * 4096;
    }
}

/* The size of a large frame is put in a register first. gcc takes x12 or x16 for that. */
static void describe_large_frame(struct code_reader *reader, uint32_t word, uint64_t address,
                                 struct instruction *instruction)
{
    uint32_t number = field(word, 16, 5);
    bool plain = (word & 0xbfe0ffff) == 0x8b2063ff && (number == 12 || number == 16);
    uint32_t move = plain ? look_back(reader, &address, 0x9f800000, 0x92800000, number) : 0;
    int64_t amount = field(move, 5, 16);
    set_sp(instruction, (move & 0xffe00000) == 0xd2800000 ? SP_MOVED : SP_LOST,
           field(word, 30, 1) ? -amount : amount);
}

static void describe_arithmetic(struct code_reader *reader, uint32_t word, uint64_t address,
                                struct instruction *instruction)
{
    uint32_t to = field(word, 0, 5);
    bool zeroes = (word & 0x7fffffe0) == 0x52800000 || (word & 0x7fffffe0) == 0x2a1f03e0;
    if ((word & 0x1fe00000) == 0x1a400000) /* ccmp has flags in place of a register */
        return;
    set_effect(instruction, to, zeroes ? FP_ZEROED : FP_LOST);
    instruction->adds_registers = (word & 0xff000000) == 0x8b000000;
    if ((word & 0xbf800000) == 0x91000000)
        describe_addition(reader, word, address, instruction);
    else if (to == REGISTER_SP && (word & 0x3fe00000) == 0x0b200000)
        describe_large_frame(reader, word, address, instruction);
    else if (to == REGISTER_SP && (word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3)
        instruction->sp = SP_LOST; /* and, orr or eor with a constant */
}

/* `mov x8, #SYS_exit; svc #0`, which the next function may follow at once. */
static bool is_exit(struct code_reader *reader, uint64_t address, uint32_t word)
{
    uint32_t before;
    return word == 0xd4000001 && read_word(reader, address - WORD_BYTES, &before) &&
           before == 0xd2800ba8;
}

/* `ldp x1, x0, [sp], #16`: in musl's clone, a new thread takes its function and argument off its
 * stack. That has no caller, but unlike others clears no register to say so. */
#define POP_THREAD_START 0xa8c103e1

bool instruction_decode(struct code_reader *reader, uint64_t address,
                        struct instruction *instruction)
{
    uint32_t word;
    if (!read_word(reader, address, &word))
        return false;
    *instruction =
        (struct instruction){.bytes = WORD_BYTES, .padding = !word || word == 0xd503201f};
    if (word >> 16 == 0 /* udf */ || is_exit(reader, address, word))
        instruction->control = CONTROL_TRAP;
    else if (word == POP_THREAD_START)
        *instruction =
            (struct instruction){WORD_BYTES, .sp = SP_MOVED, .amount = 16, .link = FP_ZEROED};
    else if ((word & 0x1c000000) == 0x14000000)
        describe_control(word, address, instruction);
    else if ((word & 0x0a000000) == 0x08000000)
        describe_memory(word, instruction);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        describe_arithmetic(reader, word, address, instruction);
    return true;
}
