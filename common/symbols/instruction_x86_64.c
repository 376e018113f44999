#include "common/symbols/instruction.h"

#include <Zydis/Zydis.h>

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

static bool is_based_on(const ZydisDecodedOperand *operand, ZydisRegister base)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base &&
           operand->mem.index == ZYDIS_REGISTER_NONE;
}

static enum control control_of(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return CONTROL_BRANCH;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return CONTROL_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return CONTROL_CALL;
    case ZYDIS_CATEGORY_RET:
        return CONTROL_RETURN;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_HLT || decoded->mnemonic == ZYDIS_MNEMONIC_UD2 ||
                       decoded->mnemonic == ZYDIS_MNEMONIC_INT3
                   ? CONTROL_TRAP
                   : CONTROL_NEXT;
    }
}

/* Any write to sp or fp loses track of it, until describe_stack knows better. */
static void describe_writes(const ZydisDecodedInstruction *decoded,
                            const ZydisDecodedOperand *operands, struct instruction *instruction)
{
    for (size_t i = 0; i < decoded->operand_count; i++) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        ZydisRegister whole =
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value);
        if (whole == ZYDIS_REGISTER_RSP)
            instruction->sp = SP_LOST;
        else if (whole == ZYDIS_REGISTER_RBP)
            instruction->fp = FP_LOST;
    }
}

static void set_sp(struct instruction *instruction, enum sp_effect effect, int64_t amount)
{
    instruction->sp = amount == (int32_t)amount ? effect : SP_LOST;
    instruction->amount = (int32_t)amount;
}

static void describe_stack(const ZydisDecodedInstruction *decoded,
                           const ZydisDecodedOperand *operands, struct instruction *instruction)
{
    const ZydisDecodedOperand *to = &operands[0], *from = &operands[1];
    bool to_sp = is_register(to, ZYDIS_REGISTER_RSP), to_fp = is_register(to, ZYDIS_REGISTER_RBP);
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        set_sp(instruction, SP_MOVED, -(decoded->operand_width / 8));
        instruction->fp = to_fp ? FP_PUSHED : FP_KEPT;
        instruction->pushes_memory = to->type == ZYDIS_OPERAND_TYPE_MEMORY;
        break;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        if (!to_sp || decoded->mnemonic == ZYDIS_MNEMONIC_POPFQ)
            set_sp(instruction, SP_MOVED, decoded->operand_width / 8);
        instruction->fp = to_fp ? FP_POPPED : instruction->fp;
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        set_sp(instruction, SP_FROM_FP, 8);
        instruction->fp = FP_POPPED;
        break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        instruction->adds_registers =
            decoded->mnemonic == ZYDIS_MNEMONIC_ADD && from->type == ZYDIS_OPERAND_TYPE_REGISTER;
        if (to_sp && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            set_sp(instruction, SP_MOVED,
                   decoded->mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s
                                                           : -from->imm.value.s);
        break;
    case ZYDIS_MNEMONIC_LEA:
        if (to_sp && is_based_on(from, ZYDIS_REGISTER_RSP))
            set_sp(instruction, SP_MOVED, from->mem.disp.value);
        else if (to_sp && is_based_on(from, ZYDIS_REGISTER_RBP))
            set_sp(instruction, SP_FROM_FP, from->mem.disp.value);
        if (to_fp && is_based_on(from, ZYDIS_REGISTER_RSP)) {
            instruction->fp = FP_FROM_SP;
            instruction->amount = (int32_t)from->mem.disp.value;
        }
        break;
    case ZYDIS_MNEMONIC_MOV:
        if (to_sp && is_register(from, ZYDIS_REGISTER_RBP))
            set_sp(instruction, SP_FROM_FP, 0);
        else if (to_fp && is_register(from, ZYDIS_REGISTER_RSP))
            instruction->fp = FP_FROM_SP;
        break;
    case ZYDIS_MNEMONIC_XOR:
        if (instruction->fp == FP_LOST && is_register(from, to->reg.value))
            instruction->fp = FP_ZEROED;
        break;
    default:
        break;
    }
}

bool instruction_decode(struct code_reader *reader, uint64_t address,
                        struct instruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct cursor code = code_at(reader, address, ZYDIS_MAX_INSTRUCTION_LENGTH);
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.next, code.left, &decoded, operands)))
        return false;
    uint64_t next = address + decoded.length;
    *instruction = (struct instruction){
        .bytes = decoded.length,
        .control = control_of(&decoded),
        .padding =
            decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
    };
    if (instruction->control == CONTROL_NEXT) {
        describe_writes(&decoded, operands, instruction);
        describe_stack(&decoded, operands, instruction);
    } else if (decoded.operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               operands[0].imm.is_relative) {
        instruction->target = next + operands[0].imm.value.u;
    }
    if (decoded.mnemonic == ZYDIS_MNEMONIC_LEA && is_based_on(&operands[1], ZYDIS_REGISTER_RIP))
        instruction->reference = next + operands[1].mem.disp.value;
    return true;
}
