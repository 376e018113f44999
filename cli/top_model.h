/* What `profctl top` shows, apart from the terminal: rows, and the state that chooses them.
 * The state is kept by name, so that it outlasts each snapshot. */
#pragma once

#include "common/profile/call_tree.h"
#include "common/profile/filter.h"

#define TOP_MAX_STEPS 16
#define TOP_SEARCH_BYTES 128

enum top_mode {
    TOP_FLAT,
    TOP_TREE,
    TOP_CALLERS,
};

struct top_row {
    uint32_t function, depth;
    uint64_t self, total;
    uint64_t path; /* a hash of the names that lead to it */
    bool has_children, open, matches;
};

struct top_step {
    char *name;
    bool exclude;
};

/* Start zeroed. After changing any of the first group, call top_model_refresh. */
struct top_model {
    enum top_mode mode;
    enum call_order order;
    char search[TOP_SEARCH_BYTES]; /* part of a name, in any letter case */

    struct top_step steps[TOP_MAX_STEPS];
    size_t step_count;
    char *callee;       /* whose callers are shown; NULL for those of every function */
    struct map toggles; /* a path to whether the user opened or closed it */

    struct profile latest;
    struct profile narrowed; /* `latest` after the steps, if there are any */
    struct call_tree tree;   /* of the present mode, once it is needed */
    uint64_t whole;
    ARRAY(struct top_row) rows;
    size_t cursor;
    bool cursor_moved; /* until then it stays on the first row, not on a function */
};

void top_model_deinit(struct top_model *model);

const struct profile *top_model_profile(const struct top_model *model);

void top_model_move(struct top_model *model, long rows);

/* To the next row that matches the search, the one at the cursor included if `or_here`. */
void top_model_find(struct top_model *model, bool or_here);

/* Each of the rest works the rows out anew, and returns 0 or -ENOMEM. */
int top_model_refresh(struct top_model *model);

/* Takes the profile. */
int top_model_update(struct top_model *model, struct profile *profile);

/* With `of_selected`, the callers mode shows those of the function at the cursor only. */
int top_model_set_mode(struct top_model *model, enum top_mode mode, bool of_selected);

/* Closing a row that is not open goes to its parent. */
int top_model_set_open(struct top_model *model, bool open);

/* Focuses on, or excludes, the function at the cursor. */
int top_model_add_step(struct top_model *model, bool exclude);

/* Keeps the first `count` steps. */
int top_model_keep_steps(struct top_model *model, size_t count);
