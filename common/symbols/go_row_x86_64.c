#include "common/symbols/go_rows.h"

#include <sys/param.h>

struct unwind_row go_row(const char *name, int32_t frame_bytes)
{
    (void)name;
    /* A function with a frame keeps its caller's fp just below the return address. */
    return (struct unwind_row){
        .kind = ROW_SP, .fp_offset = frame_bytes ? -16 : 0, .cfa_offset = frame_bytes + 8};
}

/* It takes sp from the thread's own runtime.g, makes room, and there keeps the goroutine and,
 * below that, how deep that one's stack was. A callback may move the stack, so its address would
 * not do. Where the two are kept differs among releases. */
static bool add_call_into_c(const struct go_table *table, const struct go_function *function,
                            span_list *rows)
{
    static const char LOAD_SP[] = "\x48\x8b\x66\x38"; /* mov 0x38(%rsi), %rsp */
    static const char KEEP[] =
        "\x48\x83\xe4\xf0\x48\x89\x7c\x24"; /* and $-16, %rsp; mov %rdi, N(%rsp) */
    uint8_t code[256];
    size_t bytes = elf_file_read_at(table->file, function->start, code,
                                    MIN(sizeof code, function->end - function->start));
    const uint8_t *load = memmem(code, bytes, LOAD_SP, strlen(LOAD_SP));
    const uint8_t *keep = bytes ? memmem(code, bytes - 1, KEEP, strlen(KEEP)) : NULL;
    if (!load || !keep)
        return false;
    uint64_t crossing = function->start + (load - code) + strlen(LOAD_SP);
    struct go_values sp = go_values_start(table, function, function->sp_table);
    struct unwind_row row = {.kind = ROW_NONE};
    while (sp.to < crossing && go_values_next(&sp) && sp.value >= 0 && sp.value <= INT16_MAX) {
        row = go_row(function->name, sp.value);
        span_add(rows, sp.from, MIN(sp.to, crossing), row);
    }
    span_add(rows, crossing, function->end,
             (struct unwind_row){.kind = row.kind ? ROW_GO_TO_C : ROW_NONE,
                                 .fp_offset = keep[strlen(KEEP)],
                                 .cfa_offset = row.cfa_offset});
    return true;
}

/* It moves sp to the goroutine's stack, but leaves fp at its frame among those of C. */
static void add_call_from_c(const struct go_table *table, const struct go_function *function,
                            span_list *rows)
{
    struct go_values sp = go_values_start(table, function, function->sp_table);
    while (sp.to < function->end && rows->count < table->contents.bytes && go_values_next(&sp))
        span_add(rows, sp.from, MIN(sp.to, function->end),
                 sp.value ? (struct unwind_row){.kind = ROW_C_TO_GO} : go_row(function->name, 0));
}

bool go_row_add_crossing(const struct go_table *table, const struct go_function *function,
                         span_list *rows)
{
    if (strcmp(function->name, "runtime.asmcgocall") == 0)
        return add_call_into_c(table, function, rows);
    if (strcmp(function->name, "runtime.cgocallback") != 0)
        return false;
    add_call_from_c(table, function, rows);
    return true;
}
