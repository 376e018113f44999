/* A function's name in a row of a table. */
#pragma once

#include "common/profile/totals.h"
#include "common/view/screen.h"

/* Writes the name in at most `columns`, and returns the width used. Where there is room, an
 * unnamed function is followed by its nearest named caller and, if `with_module`, a named one by
 * its module. */
size_t function_label_print(const struct screen *screen, const struct profile *profile,
                            const struct total *row, size_t columns, bool with_module);
