/* The terminal of `profctl top`: drawing and keys. There is one at most, as ncurses has it. */
#pragma once

#include "cli/top_model.h"

struct top_screen {
    void *terminal; /* ncurses' SCREEN */
    FILE *keyboard;
    size_t first_row;
    bool paused, searching, helping, quit;
    struct error state; /* of the source, such as "live" */
};

/* Keys come from /dev/tty, so that standard input can hold the profile. */
int top_screen_open(struct top_screen *screen, struct error *error);
/* Restores the terminal. A zeroed screen may be closed. */
void top_screen_close(struct top_screen *screen);

/* Each returns 0 or -ENOMEM. */
int top_screen_draw(struct top_screen *screen, const struct top_model *model);
/* Acts on the keys that are waiting. */
int top_screen_read_keys(struct top_screen *screen, struct top_model *model);
