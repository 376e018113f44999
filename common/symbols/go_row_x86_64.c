#include "common/symbols/go_rows.h"

struct unwind_row go_row(const char *name, int32_t frame_bytes)
{
    (void)name;
    /* A function with a frame keeps its caller's fp just below the return address. */
    return (struct unwind_row){
        .kind = ROW_SP, .fp_offset = frame_bytes ? -16 : 0, .cfa_offset = frame_bytes + 8};
}
