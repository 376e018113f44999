#include "common/symbols/go_rows.h"

#include <sys/param.h>

#include "common/base/cleanup.h"

/* Functions that call on a stack of their own, where Go's tracebacks end too. */
static bool starts_a_stack(const struct go_function *function)
{
    static const char *const names[] = {"runtime.mcall", "runtime.morestack", "runtime.systemstack",
                                        "runtime.asmcgocall", "runtime.clone"};
    if (function->flags & GO_FLAG_TOP_FRAME || strncmp(function->name, "_rt0_", 5) == 0)
        return true;
    for (size_t i = 0; function->flags & GO_FLAG_WRITES_SP && i < LENGTH(names); i++)
        if (strcmp(function->name, names[i]) == 0)
            return true;
    return false;
}

static struct unwind_row row_of(const struct go_function *function, bool root, int32_t frame_bytes)
{
    if (root)
        return (struct unwind_row){.kind = ROW_ROOT};
    if (frame_bytes < 0 || frame_bytes > INT32_MAX - 16)
        return (struct unwind_row){.kind = ROW_NONE};
    if (function->flags & GO_FLAG_WRITES_SP)
        return (struct unwind_row){.kind = frame_bytes ? ROW_FRAME_POINTER : ROW_NONE};
    return go_row(function->name, frame_bytes);
}

bool go_rows_add(const struct elf_file *file, span_list *rows)
{
    AUTO(go_table_deinit) struct go_table table;
    if (!go_table_init(&table, file))
        return false;
    uint64_t done = 0;
    for (uint64_t i = 0; i < table.function_count; i++) {
        struct go_function function;
        /* The signal trampoline is left to be known by its code. */
        if (!go_table_function(&table, i, &function) || function.start < done ||
            strncmp(function.name, "runtime.sigreturn", 17) == 0)
            continue;
        done = function.end;
        if (function.flags & GO_FLAG_WRITES_SP && go_row_add_crossing(&table, &function, rows))
            continue;
        bool root = starts_a_stack(&function);
        struct go_values sp = go_values_start(&table, &function, function.sp_table);
        while (sp.to < function.end && rows->count < table.contents.bytes && go_values_next(&sp))
            span_add(rows, sp.from, MIN(sp.to, function.end), row_of(&function, root, sp.value));
    }
    return true;
}
