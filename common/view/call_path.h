/* The calls that lead to a node, on one line. */
#pragma once

#include <jansson.h>

#include "common/profile/call_tree.h"
#include "common/view/screen.h"

/* As much of its inner end as fits in `columns`, of which `used` are taken. A function that calls
 * itself is written once, with a count. Of calls within a standard library, only the first and the
 * innermost are written, without their namespaces. */
void call_path_print(const struct screen *screen, const struct call_tree *tree, uint32_t node,
                     size_t columns, size_t used);

/* All its names, outermost first. NULL when memory is short. */
json_t *call_path_json(const struct call_tree *tree, uint32_t node);
