/* A label, and as many items of a list as fit on its line: "Threads   64.0% main, 3 more". */
#pragma once

#include "common/view/screen.h"

struct item_line {
    const struct screen *screen;
    size_t count, shown, room;
    bool full;
};

struct item_line item_line_begin(const struct screen *screen, const char *label, size_t count,
                                 size_t columns);

/* Writes "BEFORE NAME" and AFTER, if they fit; in the first item the name is cut instead. Only the
 * name may be text from outside. False once the line is full. */
bool item_line_add(struct item_line *line, const char *before, const char *name, const char *after);

void item_line_end(struct item_line *line);
