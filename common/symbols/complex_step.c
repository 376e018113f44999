/* libunwind trusts what it reads, so it never sees the module's own bytes. The rules for the pc
 * are worked out here, checked, and written as a one-function .eh_frame for it to apply. */
#include "common/symbols/complex_step.h"

#include <errno.h>
#include <libunwind.h>

#include "common/base/cleanup.h"
#include "common/symbols/cfi_script.h"
#include "common/symbols/module_private.h"
#include "common/unwind/step.h"

/* Where libunwind finds the script: no process can have memory there. */
#define SCRIPT_ADDRESS UINT64_C(0x4000000000000000)

/* Exported for remote unwinders, but declared in no public header. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table,
                        unw_proc_info_t *info, int need_unwind_info, void *argument);

struct complex_stepper {
    unw_addr_space_t space;
    struct cfi_script script;
    struct walk_memory *stack;
    const struct registers *registers;
};

static int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    struct complex_stepper *stepper = argument;
    if (pc != stepper->registers->value[REGISTER_PC])
        return -UNW_EINVAL;
    unw_dyn_info_t table = {
        .start_ip = pc,
        .end_ip = pc + 1,
        .format = UNW_INFO_FORMAT_IP_OFFSET,
        .u.rti = {.segbase = SCRIPT_ADDRESS, .table_data = SCRIPT_ADDRESS, .table_len = 1},
    };
    /* Never UNW_ENOINFO, after which libunwind would guess. */
    return search_unwind_table(space, pc, &table, info, need_unwind_info, argument) < 0
               ? -UNW_EINVAL
               : 0;
}

static void release_procedure(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space, (void)info, (void)argument;
}

static int find_dynamic_list(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space, (void)address, (void)argument;
    return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *word, int write,
                         void *argument)
{
    (void)space;
    struct complex_stepper *stepper = argument;
    if (write)
        return -UNW_EINVAL;
    if (address - SCRIPT_ADDRESS <= sizeof stepper->script.bytes - sizeof *word) {
        memcpy(word, stepper->script.bytes + (address - SCRIPT_ADDRESS), sizeof *word);
        return 0;
    }
    /* It looks at the code, to see whether that is a signal trampoline. The rows know those. */
    if (address == stepper->registers->value[REGISTER_PC]) {
        *word = 0;
        return 0;
    }
    return step_read(stepper->stack, address, word) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *argument)
{
    (void)space;
    const struct complex_stepper *stepper = argument;
    if (write || number < 0 || number >= REGISTER_COUNT)
        return -UNW_EBADREG;
    *value = stepper->registers->value[number];
    return 0;
}

int complex_stepper_create(struct complex_stepper **stepper)
{
    unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = release_procedure,
        .get_dyn_info_list_addr = find_dynamic_list,
        .access_mem = access_memory,
        .access_reg = access_register,
    };
    AUTO_FREE struct complex_stepper *created = calloc(1, sizeof *created);
    if (!created || !(created->space = unw_create_addr_space(&accessors, 0)))
        return -ENOMEM;
    unw_set_caching_policy(created->space, UNW_CACHE_NONE);
    *stepper = TAKE(created);
    return 0;
}

void complex_stepper_destroy(struct complex_stepper *stepper)
{
    if (stepper)
        unw_destroy_addr_space(stepper->space);
    free(stepper);
}

static int run_script(struct complex_stepper *stepper, struct registers *caller)
{
    unw_cursor_t cursor;
    if (unw_init_remote(&cursor, stepper->space, stepper) < 0 || unw_step(&cursor) < 0)
        return -EFAULT;
    /* A register that was saved outside the copy keeps its value; it is rarely needed. */
    for (int number = 0; number < REGISTER_COUNT; number++) {
        unw_word_t value;
        if (unw_get_reg(&cursor, number, &value) == 0)
            caller->value[number] = value;
    }
    return 1;
}

/* Some builds of libunwind know only rules that say where a register is saved, and give 0 for one
 * that says what it is. */
static int apply_values(const struct cfi_rules *rules, const struct registers *callee,
                        struct registers *caller)
{
    for (int number = 0; number < REGISTER_COUNT; number++) {
        const struct cfi_rule *rule = &rules->registers[number];
        if (rule->kind == CFI_REGISTER && rule->base < REGISTER_COUNT)
            caller->value[number] = callee->value[rule->base];
        else if (rule->kind == CFI_IS_OFFSET && number != REGISTER_SP)
            caller->value[number] = caller->value[REGISTER_SP] + rule->offset;
    }
    uint64_t pc = caller->value[REGISTER_PC] = step_code_address(caller->value[REGISTER_RETURN]);
    return pc || rules->registers[REGISTER_RETURN].kind != CFI_IS_EXPRESSION ? 1 : -ENOTSUP;
}

static int step_by_rules(struct complex_stepper *stepper, const struct cfi *cfi,
                         const struct cfi_function *function, uint64_t address,
                         struct registers *caller, bool *interrupted)
{
    struct cfi_machine machine;
    AUTO(blob_free) struct blob storage = {0};
    cfi_start(cfi, function, &machine, &storage);
    while (machine.to <= address - cfi_function_start(cfi, function))
        if (!cfi_machine_next(&machine))
            return -EINVAL;
    /* A function that has made a call has something else in its link register. */
    if (!*interrupted && machine.rules.registers[REGISTER_RETURN].kind == CFI_SAME)
        return -EINVAL;
    if (!cfi_script_write(&stepper->script, &machine.rules, caller->value[REGISTER_PC]))
        return -ENOTSUP;
    *interrupted = machine.common->signal_frame;
    int result = run_script(stepper, caller);
    return result < 0 ? result : apply_values(&machine.rules, stepper->registers, caller);
}

static int step_by_row(struct unwind_row row, struct walk_memory *stack, struct registers *caller,
                       bool *interrupted)
{
    if (row.kind == ROW_COMPLEX) { /* the return from clone: see gaps.h */
        if (!caller->value[GAPS_CLONE_RESULT])
            return 0;
        row.kind = ROW_SP;
    }
    struct walk_frame frame = walk_frame_from(caller, *interrupted);
    if (!step_to_caller(&frame, row, stack))
        return -EFAULT;
    walk_frame_store(&frame, caller);
    *interrupted = frame.interrupted;
    return 1;
}

int complex_step(struct complex_stepper *stepper, struct module *module, uint64_t bias,
                 struct walk_memory *stack, struct registers *registers, bool *interrupted)
{
    const struct unwind_table *table = module_rows(module);
    if (!table)
        return -EAGAIN;
    uint64_t address = registers->value[REGISTER_PC] - !*interrupted - bias;
    struct unwind_row row = unwind_table_find(table, address);
    if (row.kind == ROW_ROOT || row.kind == ROW_NONE)
        return row.kind == ROW_ROOT ? 0 : -ENOENT;

    stepper->stack = stack;
    stepper->registers = registers;
    struct registers caller = *registers;
    bool caller_interrupted = *interrupted;
    const struct cfi *cfi = &module->unwind.cfi;
    const struct cfi_function *function = cfi_find(cfi, address);
    int result = function
                     ? step_by_rules(stepper, cfi, function, address, &caller, &caller_interrupted)
                     : step_by_row(row, stack, &caller, &caller_interrupted);
    if (result <= 0)
        return result;
    /* sp stands still where the return address is in a register, as in vfork. */
    uint64_t sp = registers->value[REGISTER_SP];
    if (!caller_interrupted && caller.value[REGISTER_SP] < sp + !*interrupted)
        return -EFAULT;
    *registers = caller;
    *interrupted = caller_interrupted;
    return 1;
}
