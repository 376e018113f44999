#include "common/symbols/go_rows.h"

#include "common/unwind/step.h"

struct unwind_row go_row(const char *name, int32_t frame_bytes)
{
    /* The signal handler that calls it moves sp by 16 more. */
    bool injected = strcmp(name, "runtime.asyncPreempt") == 0;
    if (!frame_bytes)
        return (struct unwind_row){.kind = ROW_SP, .cfa_offset = injected ? 16 : 0};
    /* A function with a frame has its return address at sp, and its caller's fp just below. */
    return (struct unwind_row){.kind = ROW_SP,
                               .fp_offset = ROW_BASE_BIAS - 8,
                               .cfa_offset = frame_bytes + (injected ? 16 : 0)};
}

bool go_row_add_crossing(const struct go_table *table, const struct go_function *function,
                         span_list *rows)
{
    (void)table, (void)function, (void)rows;
    return false;
}
