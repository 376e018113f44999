#include "common/view/function_label.h"

#include <string.h>

#include "common/base/text.h"

#define MIN_REMARK_COLUMNS 8

size_t function_label_print(const struct screen *screen, const struct profile *profile,
                            const struct total *row, size_t columns, bool with_module)
{
    size_t used =
        text_write_fitted(screen->stream, profile_function_name(profile, row->function), columns);
    const char *opening = "  (", *remark = "";
    if (row->named_caller != PROFILE_NONE) {
        opening = "  (under ";
        remark = profile_function_name(profile, row->named_caller);
    } else if (with_module && profile->functions.items[row->function].kind != FUNCTION_UNNAMED) {
        remark = profile_function_place(profile, row->function);
    }
    size_t frame = strlen(opening) + strlen(")");
    if (!*remark || used + frame + MIN_REMARK_COLUMNS > columns)
        return used;
    screen_style(screen, STYLE_DIM);
    fputs(opening, screen->stream);
    used += frame + text_write_fitted(screen->stream, remark, columns - used - frame);
    fputc(')', screen->stream);
    screen_style(screen, STYLE_PLAIN);
    return used;
}
