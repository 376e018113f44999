#include "common/view/item_line.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/text.h"

#define MORE ", %zu more"
#define MIN_NAME_COLUMNS 8

struct item_line item_line_begin(const struct screen *screen, const char *label, size_t count,
                                 size_t columns)
{
    screen_label(screen, label);
    size_t used = SCREEN_LABEL_COLUMNS + (count > 1 ? (size_t)snprintf(NULL, 0, MORE, count) : 0);
    return (struct item_line){screen, count, .room = columns - MIN(used, columns)};
}

bool item_line_add(struct item_line *line, const char *before, const char *name, const char *after)
{
    FILE *stream = line->screen->stream;
    const char *comma = line->shown ? ", " : "";
    size_t frame = strlen(comma) + strlen(before) + strlen(" "), width = text_width(name);
    line->full |= line->shown && frame + width + strlen(after) > line->room;
    if (line->full)
        return false;
    if (frame + MIN(width, MIN_NAME_COLUMNS) + strlen(after) > line->room)
        after = "";
    if (frame + MIN(width, MIN_NAME_COLUMNS) > line->room)
        line->count = 1; /* the name takes the room of the count */
    line->room -= MIN(frame + strlen(after), line->room);
    fprintf(stream, "%s%s ", comma, before);
    width = text_write_fitted(stream, name, MAX(line->room, MIN_NAME_COLUMNS));
    line->room -= MIN(width, line->room);
    fputs(after, stream);
    line->shown++;
    return true;
}

void item_line_end(struct item_line *line)
{
    if (line->shown < line->count)
        fprintf(line->screen->stream, MORE, line->count - line->shown);
    fputc('\n', line->screen->stream);
}
