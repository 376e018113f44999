#include "common/symbols/cfi_script.h"

#include <dwarf.h>

#define MAX_STACK_DEPTH 32
#define BASE_COUNT (REGISTER_COUNT < 32 ? REGISTER_COUNT : 32) /* of DW_OP_breg */

/* Skips an operation's operands, and tells how many values it takes and leaves. */
static bool read_operation(struct cursor *cursor, int *taken, int *left)
{
    uint8_t opcode = cursor_u8(cursor);
    *taken = 0;
    *left = 1;
    switch (opcode) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return true;
    case DW_OP_const1u ... DW_OP_const8s:
        cursor_take(cursor, 1U << (opcode - DW_OP_const1u) / 2);
        return true;
    case DW_OP_plus_uconst:
        *taken = 1;
        __attribute__((fallthrough));
    case DW_OP_constu:
    case DW_OP_consts:
    case DW_OP_breg0 ... DW_OP_breg0 + BASE_COUNT - 1:
        cursor_uleb(cursor);
        return true;
    case DW_OP_deref:
    case DW_OP_neg:
    case DW_OP_not:
        *taken = 1;
        return true;
    case DW_OP_dup:
    case DW_OP_drop:
        *taken = 1;
        *left = opcode == DW_OP_dup ? 2 : 0;
        return true;
    case DW_OP_swap:
    case DW_OP_over:
        *taken = 2;
        *left = opcode == DW_OP_over ? 3 : 2;
        return true;
    case DW_OP_and:
    case DW_OP_or:
    case DW_OP_xor:
    case DW_OP_plus:
    case DW_OP_minus:
    case DW_OP_mul:
    case DW_OP_shl ... DW_OP_shra:
    case DW_OP_eq ... DW_OP_ne:
        *taken = 2;
        return true;
    default:
        return false;
    }
}

static bool is_safe(struct cursor expression, int depth)
{
    if (!expression.left || expression.left > CFI_SCRIPT_MAX_EXPRESSION_BYTES)
        return false;
    while (expression.left) {
        int taken, left;
        if (!read_operation(&expression, &taken, &left) || depth < taken || depth > MAX_STACK_DEPTH)
            return false;
        depth += left - taken;
    }
    return !expression.failed && depth > 0;
}

static void put(struct cfi_script *script, const void *data, size_t bytes)
{
    memcpy(script->bytes + script->count, data, bytes);
    script->count += bytes;
}

static void put_integer(struct cfi_script *script, uint64_t value, size_t bytes)
{
    put(script, &value, bytes);
}

/* A signed LEB128, padded to the five bytes that any 32-bit value fits in. */
static void put_offset(struct cfi_script *script, int64_t offset)
{
    for (int shift = 0; shift <= 28; shift += 7)
        put_integer(script, (offset >> shift & 0x7f) | (shift < 28 ? 0x80 : 0), 1);
}

/* `depth` is 1 where the CFA is on the stack to begin with. */
static bool put_expression(struct cfi_script *script, const struct cfi_rule *rule, int depth)
{
    if (!is_safe(cfi_rule_expression(rule), depth))
        return false;
    put_integer(script, rule->expression_bytes, 1);
    put(script, rule->expression, rule->expression_bytes);
    return true;
}

static bool put_cfa(struct cfi_script *script, const struct cfi_rule *rule)
{
    if (rule->kind == CFI_IS_EXPRESSION) {
        put_integer(script, DW_CFA_def_cfa_expression, 1);
        return put_expression(script, rule, 0);
    }
    put(script, (uint8_t[]){DW_CFA_def_cfa_sf, rule->base}, 2);
    put_offset(script, rule->offset);
    return rule->kind == CFI_REGISTER && rule->base < REGISTER_COUNT;
}

static bool put_register(struct cfi_script *script, uint8_t number, const struct cfi_rule *rule)
{
    switch (rule->kind) {
    case CFI_AT_OFFSET:
        put(script, (uint8_t[]){DW_CFA_offset_extended_sf, number}, 2);
        put_offset(script, rule->offset);
        return true;
    case CFI_IS_OFFSET: /* as an expression, since libunwind lacks DW_CFA_val_offset */
        put(script, (uint8_t[]){DW_CFA_val_expression, number, 7, DW_OP_consts}, 4);
        put_offset(script, rule->offset);
        put_integer(script, DW_OP_plus, 1);
        return true;
    case CFI_REGISTER: /* likewise, since it may give DW_CFA_register the caller's value */
        if (rule->base < BASE_COUNT)
            put(script, (uint8_t[]){DW_CFA_val_expression, number, 2, DW_OP_breg0 + rule->base, 0},
                5);
        return rule->base < BASE_COUNT || number != REGISTER_RETURN;
    case CFI_AT_EXPRESSION:
        put(script, (uint8_t[]){DW_CFA_expression, number}, 2);
        return put_expression(script, rule, 1);
    case CFI_IS_EXPRESSION:
        put(script, (uint8_t[]){DW_CFA_val_expression, number}, 2);
        return put_expression(script, rule, 1);
    default: /* the return address may stay in a link register, but not in pc */
        return number != REGISTER_RETURN || (rule->kind == CFI_SAME && number != REGISTER_PC);
    }
}

bool cfi_script_write(struct cfi_script *script, const struct cfi_rules *rules, uint64_t pc)
{
    enum {
        COMMON_AT = 8,
        FUNCTION_AT = 24
    };
    /* Length, id, version, no augmentation, code and data factors, return address column. */
    static const uint8_t common[FUNCTION_AT - COMMON_AT] = {
        12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1, REGISTER_RETURN};
    script->count = 0;
    put(script, (uint32_t[]){0, FUNCTION_AT}, COMMON_AT);
    put(script, common, sizeof common);
    put(script, (uint32_t[]){0, FUNCTION_AT + 4 - COMMON_AT}, 8);
    put(script, (uint64_t[]){pc, 1}, 16);
    if (pc == UINT64_MAX || !put_cfa(script, &rules->cfa))
        return false;
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        if (!put_register(script, number, &rules->registers[number]))
            return false;
    uint32_t length = script->count - FUNCTION_AT - 4;
    memcpy(script->bytes + FUNCTION_AT, &length, sizeof length);
    return true;
}
