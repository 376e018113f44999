/* Machine code, reduced to what bears on unwinding. */
#pragma once

#include "common/symbols/elf_file.h"

/* A window on a file's code. Set `file`, and zero the rest. */
struct code_reader {
    const struct elf_file *file;
    uint64_t start;
    size_t count;
    uint8_t bytes[4096];
};

/* The code from `address` on: at least `wanted` bytes, unless its segment ends first. */
struct cursor code_at(struct code_reader *reader, uint64_t address, size_t wanted);

enum control {
    CONTROL_NEXT,
    CONTROL_BRANCH, /* to `target`, or on to the next instruction */
    CONTROL_JUMP,   /* here and for a call, a `target` of 0 means that it is computed */
    CONTROL_CALL,
    CONTROL_RETURN,
    CONTROL_TRAP,
};

enum sp_effect {
    SP_KEPT,
    SP_MOVED,   /* by `amount` */
    SP_FROM_FP, /* to fp + `amount` */
    SP_LOST,
};

enum fp_effect {
    FP_KEPT,
    FP_PUSHED,
    FP_POPPED,
    FP_FROM_SP, /* to sp + `amount` */
    FP_ZEROED,  /* which is how the ABI marks the outermost frame */
    FP_LOST,
};

struct instruction {
    uint8_t bytes;
    enum control control;
    enum sp_effect sp;
    enum fp_effect fp;
    int32_t amount;
    /* Where there is a link register: its fate, and the places of the two, above the old sp. */
    enum fp_effect link;
    int32_t fp_slot, link_slot;
    uint64_t target;
    uint64_t reference; /* an address that it computes and does not read; or 0 */
    bool padding;
    bool pushes_memory;
    bool adds_registers; /* as comes before the jump through a table of offsets */
};

bool instruction_decode(struct code_reader *reader, uint64_t address,
                        struct instruction *instruction);
