/* The --debug-dir option, as profd and profctl share it. */
#pragma once

#include "common/base/options.h"

#define DEBUG_DIRS_MAX 16

struct debug_dirs {
    const char *items[DEBUG_DIRS_MAX + 1]; /* NULL-terminated; they point into argv */
};

/* Adds to a struct debug_dirs. */
option_parser debug_dirs_add;

#define DEBUG_DIRS_OPTION(offset)                                                                  \
    {                                                                                              \
        "debug-dir", 0, "DIR", debug_dirs_add, (offset),                                           \
            "look for debug files here too; repeatable"                                            \
    }

/* A table of just that, for a struct debug_dirs. */
extern const struct option_spec debug_dirs_options[];
