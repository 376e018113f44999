/* Where a text report goes: a terminal, whose width it must fit, or a pipe, which takes all. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define SCREEN_LABEL_COLUMNS 10
#define SCREEN_WIDE_COLUMNS 64 /* below this, tables leave out their lesser columns */

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_RED,
    STYLE_BLUE,
};

struct screen {
    FILE *stream;
    bool terminal;
    bool color;     /* on a terminal, unless NO_COLOR is set or it is dumb */
    size_t columns; /* TEXT_UNLIMITED in a pipe */
};

struct screen screen_of(FILE *stream);

/* The columns that remain after `used`. */
size_t screen_room(const struct screen *screen, size_t used);
size_t screen_room_in(size_t columns, size_t used);

void screen_style(const struct screen *screen, enum style style);

/* A line of column titles, or the title of a section. */
void screen_heading(const struct screen *screen, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A label and its text, which is made safe and wrapped. */
void screen_field(const struct screen *screen, const char *label, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Only the label, after which the caller writes the line. */
void screen_label(const struct screen *screen, const char *label);
