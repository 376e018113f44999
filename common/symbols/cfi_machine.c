#include "common/symbols/cfi_machine.h"

#include <dwarf.h>

#define PRIMARY_MASK 0xc0 /* three instructions keep an operand in the other six bits */
#define CFA_NEGATE_SIGNED_WITH_PC 0x2c
#define CFA_NEGATE_SIGNED 0x2d

void cfi_machine_start(struct cfi_machine *machine, const struct cfi_common *common,
                       struct cursor program)
{
    machine->rules = common->rules;
    machine->from = machine->to = 0;
    machine->common = common;
    machine->program = program;
    machine->depth = 0;
}

static inline int32_t scale(struct cursor *program, uint64_t operand, int64_t factor)
{
    int32_t product;
    if (__builtin_mul_overflow((int64_t)operand, factor, &product))
        cursor_fail(program);
    return product;
}

static inline int32_t read_factored(struct cfi_machine *machine, bool is_signed)
{
    return scale(&machine->program, cursor_leb128(&machine->program, is_signed),
                 machine->common->data_factor);
}

static uint8_t read_base(struct cursor *program)
{
    uint64_t number = cursor_uleb(program);
    return number < REGISTER_COUNT ? number : REGISTER_COUNT;
}

static struct cfi_rule read_expression(struct cursor *program, enum cfi_rule_kind kind)
{
    struct cursor block = cursor_split(program, cursor_uleb(program));
    if (block.left > UINT16_MAX)
        cursor_fail(program);
    return (struct cfi_rule){kind, .expression_bytes = block.left, .expression = block.next};
}

static inline void set_rule(struct cfi_machine *machine, uint64_t number, struct cfi_rule rule)
{
    if (number < REGISTER_COUNT)
        machine->rules.registers[number] = rule;
}

static void restore_rule(struct cfi_machine *machine, uint64_t number)
{
    if (number < REGISTER_COUNT)
        machine->rules.registers[number] = machine->common->rules.registers[number];
}

/* The instructions whose first operand is the register that they give a rule. */
static void run_register_instruction(struct cfi_machine *machine, uint8_t opcode)
{
    struct cursor *program = &machine->program;
    uint64_t number = cursor_uleb(program);
    struct cfi_rule rule = {CFI_SAME};
    switch (opcode) {
    case DW_CFA_same_value:
        break;
    case DW_CFA_undefined:
        rule.kind = CFI_UNDEFINED;
        break;
    case DW_CFA_restore_extended:
        restore_rule(machine, number);
        return;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        rule.kind = CFI_AT_OFFSET;
        rule.offset = read_factored(machine, opcode == DW_CFA_offset_extended_sf);
        break;
    case DW_CFA_GNU_negative_offset_extended:
        rule.kind = CFI_AT_OFFSET;
        rule.offset = scale(program, read_factored(machine, false), -1);
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        rule.kind = CFI_IS_OFFSET;
        rule.offset = read_factored(machine, opcode == DW_CFA_val_offset_sf);
        break;
    case DW_CFA_register:
        rule.kind = CFI_REGISTER;
        rule.base = read_base(program);
        break;
    case DW_CFA_expression:
        rule = read_expression(program, CFI_AT_EXPRESSION);
        break;
    case DW_CFA_val_expression:
        rule = read_expression(program, CFI_IS_EXPRESSION);
        break;
    default: /* also DW_CFA_set_loc, which no assembler emits for a whole function */
        cursor_fail(program);
    }
    set_rule(machine, number, rule);
}

static inline void run_instruction(struct cfi_machine *machine, uint8_t opcode)
{
    struct cursor *program = &machine->program;
    struct cfi_rule *cfa = &machine->rules.cfa;
    switch (opcode) {
    case DW_CFA_nop:
    case CFA_NEGATE_SIGNED: /* the walker strips every return address, signed or not */
    case CFA_NEGATE_SIGNED_WITH_PC:
        break;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
        cfa->kind = CFI_REGISTER;
        cfa->base = read_base(program);
        if (opcode == DW_CFA_def_cfa)
            cfa->offset = scale(program, cursor_uleb(program), 1);
        else if (opcode == DW_CFA_def_cfa_sf)
            cfa->offset = read_factored(machine, true);
        break;
    case DW_CFA_def_cfa_offset:
        cfa->offset = scale(program, cursor_uleb(program), 1);
        break;
    case DW_CFA_def_cfa_offset_sf:
        cfa->offset = read_factored(machine, true);
        break;
    case DW_CFA_def_cfa_expression: {
        int32_t offset = cfa->offset; /* assembly goes back to it with DW_CFA_def_cfa_register */
        *cfa = read_expression(program, CFI_IS_EXPRESSION);
        cfa->offset = offset;
        break;
    }
    case DW_CFA_remember_state:
        if (machine->depth < CFI_MAX_REMEMBERED)
            machine->remembered[machine->depth++] = machine->rules;
        else
            cursor_fail(program);
        break;
    case DW_CFA_restore_state:
        if (machine->depth)
            machine->rules = machine->remembered[--machine->depth];
        else
            cursor_fail(program);
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb(program);
        break;
    default:
        run_register_instruction(machine, opcode);
    }
}

static bool advance(struct cfi_machine *machine, uint64_t steps)
{
    uint64_t bytes;
    return !machine->program.failed &&
           !__builtin_mul_overflow(steps, machine->common->code_factor, &bytes) &&
           !__builtin_add_overflow(machine->from, bytes, &machine->to);
}

bool cfi_machine_next(struct cfi_machine *machine)
{
    struct cursor *program = &machine->program;
    if (machine->to == UINT64_MAX)
        return false;
    machine->from = machine->to;
    while (program->left) {
        uint8_t opcode = cursor_u8(program), operand = opcode & ~PRIMARY_MASK;
        if ((opcode & PRIMARY_MASK) == DW_CFA_advance_loc)
            return advance(machine, operand);
        if (opcode == DW_CFA_advance_loc1)
            return advance(machine, cursor_u8(program));
        if (opcode == DW_CFA_advance_loc2)
            return advance(machine, cursor_unsigned(program, 2));
        if (opcode == DW_CFA_advance_loc4)
            return advance(machine, cursor_u32(program));
        if ((opcode & PRIMARY_MASK) == DW_CFA_offset)
            set_rule(machine, operand,
                     (struct cfi_rule){CFI_AT_OFFSET, .offset = read_factored(machine, false)});
        else if ((opcode & PRIMARY_MASK) == DW_CFA_restore)
            restore_rule(machine, operand);
        else
            run_instruction(machine, opcode);
    }
    machine->to = UINT64_MAX;
    return !program->failed;
}
