#include "common/view/screen.h"

#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"

#define DEFAULT_COLUMNS 80
#define MIN_ROOM 8
#define MAX_LINE_BYTES 4096

struct screen screen_of(FILE *stream)
{
    struct screen screen = {stream, .columns = TEXT_UNLIMITED};
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0)
        return screen;
    const char *no_color = getenv("NO_COLOR"), *type = getenv("TERM");
    screen.terminal = true;
    screen.color = !(no_color && *no_color) && type && strcmp(type, "dumb") != 0;
    screen.columns = size.ws_col ?: DEFAULT_COLUMNS;
    return screen;
}

size_t screen_room_in(size_t columns, size_t used)
{
    return MAX(columns, used + MIN_ROOM) - used;
}

size_t screen_room(const struct screen *screen, size_t used)
{
    return screen_room_in(screen->columns, used);
}

void screen_style(const struct screen *screen, enum style style)
{
    static const int codes[] = {
        [STYLE_PLAIN] = 0, [STYLE_BOLD] = 1, [STYLE_DIM] = 2, [STYLE_RED] = 31, [STYLE_BLUE] = 34};
    if (screen->color)
        fprintf(screen->stream, "\033[%dm", codes[style]);
}

void screen_heading(const struct screen *screen, const char *format, ...)
{
    char text[MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    screen_style(screen, STYLE_BOLD);
    text_write_fitted(screen->stream, text, screen->columns);
    screen_style(screen, STYLE_PLAIN);
    fputc('\n', screen->stream);
}

void screen_label(const struct screen *screen, const char *label)
{
    screen_style(screen, STYLE_BOLD);
    fprintf(screen->stream, "%-*s", SCREEN_LABEL_COLUMNS, label);
    screen_style(screen, STYLE_PLAIN);
}

void screen_field(const struct screen *screen, const char *label, const char *format, ...)
{
    char text[MAX_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    screen_label(screen, label);
    text_write_wrapped(screen->stream, text, SCREEN_LABEL_COLUMNS, screen->columns);
}
