#include "daemon/command/checkup.h"

#include <stdarg.h>

#include "common/base/error.h"
#include "common/base/text.h"

enum {
    VERDICT_COLUMNS = 9,
    TEXT_COLUMN = SCREEN_LABEL_COLUMNS + VERDICT_COLUMNS
};

void checkup_report(struct checkup *checkup, const char *subject, enum finding finding,
                    const char *remedy, const char *format, ...)
{
    static const char *const verdicts[] = {
        [FINDING_OK] = "ok", [FINDING_LIMITED] = "limited", [FINDING_FAILED] = "FAILED"};
    const struct screen *screen = &checkup->screen;
    char text[2 * sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    checkup->failures += finding == FINDING_FAILED;
    screen_label(screen, subject);
    screen_style(screen, finding == FINDING_FAILED ? STYLE_RED : STYLE_PLAIN);
    text_write_padded(screen->stream, verdicts[finding], VERDICT_COLUMNS);
    screen_style(screen, STYLE_PLAIN);
    text_write_wrapped(screen->stream, text, TEXT_COLUMN, screen->columns);
    if (!remedy)
        return;
    screen_label(screen, "");
    text_write_padded(screen->stream, "remedy:", VERDICT_COLUMNS);
    text_write_wrapped(screen->stream, remedy, TEXT_COLUMN, screen->columns);
}
