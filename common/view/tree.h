/* A call tree as rows of JSON, which several views share. */
#pragma once

#include "common/view/view.h"

/* What is shown of a tree. */
struct tree_bounds {
    uint64_t min_weight;
    uint32_t max_depth;
};

/* Moves to the next node within bounds, the heaviest child first. False at the end. */
bool tree_next(struct call_tree *tree, struct call_walk *walk, struct tree_bounds bounds);

/* Writes the list "nodes". Each row follows its parent and has its depth, from 0: nesting would
 * overflow the stack of many a JSON reader. */
void tree_write_json(struct json_report *report, struct call_tree *tree, struct tree_bounds bounds);
