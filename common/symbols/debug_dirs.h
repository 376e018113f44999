/* The --debug-dir option, as profd and profctl share it. */
#pragma once

#include "common/base/options.h"

#define DEBUG_DIRS_MAX 16

struct debug_dirs {
    const char *items[DEBUG_DIRS_MAX + 1]; /* NULL-terminated; they point into argv */
};

/* For a struct debug_dirs. */
extern const struct option_spec debug_dirs_options[];
