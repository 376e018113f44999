#include "cli/top_model.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/hash.h"
#include "common/profile/callers.h"
#include "common/profile/pattern.h"
#include "common/profile/totals.h"

#define OPEN_FRACTION 10       /* a row with this part of the whole starts out open */
#define CALLERS_FRACTION 10000 /* callers are worked out down to this part */
#define CALLERS_DEPTH 256

void top_model_deinit(struct top_model *model)
{
    for (size_t i = 0; i < model->step_count; i++)
        free(model->steps[i].name);
    free(model->callee);
    map_deinit(&model->toggles);
    call_tree_deinit(&model->tree);
    profile_deinit(&model->latest);
    profile_deinit(&model->narrowed);
    ARRAY_FREE(&model->rows);
}

const struct profile *top_model_profile(const struct top_model *model)
{
    return model->step_count ? &model->narrowed : &model->latest;
}

/* The name at the cursor, or NULL if there are no rows. */
static const char *top_model_selected(const struct top_model *model)
{
    if (!model->rows.count)
        return NULL;
    return profile_function_name(top_model_profile(model),
                                 model->rows.items[model->cursor].function);
}

static struct top_row make_row(const struct top_model *model, uint32_t function,
                               uint64_t parent_path)
{
    const struct profile *profile = top_model_profile(model);
    const char *name = profile_function_name(profile, function);
    const char *place = profile_function_place(profile, function);
    uint64_t parts[] = {parent_path, hash_bytes(name, strlen(name)),
                        hash_bytes(place, strlen(place))};
    return (struct top_row){function, .path = hash_bytes(parts, sizeof parts),
                            .matches = *model->search && strcasestr(name, model->search)};
}

static int list_functions(struct top_model *model)
{
    AUTO(totals_deinit) struct totals totals;
    if (totals_init(&totals, top_model_profile(model), TOTALS_BY_FUNCTION) < 0)
        return -ENOMEM;
    totals_sort(&totals, model->order);
    ARRAY_EACH (total, &totals.rows) {
        struct top_row row = make_row(model, total->function, TOP_FLAT);
        row.self = total->self;
        row.total = total->total;
        if (ARRAY_PUSH(&model->rows, row) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int build_tree(struct top_model *model)
{
    const struct profile *profile = top_model_profile(model);
    if (model->mode == TOP_TREE)
        return call_tree_init(&model->tree, profile, (struct call_tree_options){0});
    AUTO(call_tree_deinit) struct call_tree upright;
    if (call_tree_init(&upright, profile, (struct call_tree_options){.by_name = true}) < 0)
        return -ENOMEM;
    struct callers_options options = {PROFILE_NONE, model->whole / CALLERS_FRACTION, CALLERS_DEPTH};
    if (model->callee) {
        options.function = 0;
        while (options.function < profile->functions.count &&
               strcmp(profile_function_name(profile, options.function), model->callee) != 0)
            options.function++;
    }
    return callers_init(&model->tree, &upright, options);
}

/* For each node, whether the search finds something below it. To be freed. */
static bool *find_below(const struct top_model *model)
{
    const struct call_tree *tree = &model->tree;
    bool *below = calloc(tree->nodes.count, sizeof *below);
    for (uint32_t i = (uint32_t)tree->nodes.count - 1; below && *model->search && i > 0; i--)
        below[tree->nodes.items[i].parent] |=
            below[i] || strcasestr(call_tree_name(tree, i), model->search);
    return below;
}

static int list_nodes(struct top_model *model)
{
    struct call_tree *tree = &model->tree;
    AUTO_FREE bool *below = tree->nodes.count || build_tree(model) == 0 ? find_below(model) : NULL;
    ARRAY(uint64_t) paths = {0};
    int result = below ? ARRAY_PUSH(&paths, model->mode) : -ENOMEM;
    /* Few nodes have much self time, so a tree that is sorted by it says little. */
    enum call_order order = model->order == CALLS_BY_NAME ? CALLS_BY_NAME : CALLS_BY_TOTAL;
    bool open = true;
    for (struct call_walk walk = {0}; !result;) {
        if (open)
            call_tree_sort_children(tree, walk.node, order);
        if (!call_tree_next(tree, &walk, open))
            break;
        const struct call_node *node = &tree->nodes.items[walk.node];
        struct top_row row = make_row(model, node->function, paths.items[walk.depth - 1]);
        uint32_t toggle = map_get(&model->toggles, row.path);
        bool usually = model->mode == TOP_CALLERS ? model->callee && walk.depth == 1
                                                  : node->total >= model->whole / OPEN_FRACTION;
        open = row.open =
            node->first_child && (toggle != MAP_ABSENT ? toggle : usually || below[walk.node]);
        row.has_children = node->first_child;
        row.depth = walk.depth - 1;
        row.self = node->self;
        row.total = node->total;
        paths.count = walk.depth;
        result = ARRAY_PUSH(&paths, row.path) ?: ARRAY_PUSH(&model->rows, row);
    }
    ARRAY_FREE(&paths);
    return result;
}

int top_model_refresh(struct top_model *model)
{
    uint64_t path =
        model->rows.count && model->cursor_moved ? model->rows.items[model->cursor].path : 0;
    model->rows.count = model->cursor = 0;
    int result = model->mode == TOP_FLAT ? list_functions(model) : list_nodes(model);
    for (size_t i = 0; i < model->rows.count; i++)
        if (model->rows.items[i].path == path)
            model->cursor = i;
    return result;
}

static int narrow(struct top_model *model)
{
    call_tree_deinit(&model->tree);
    profile_deinit(&model->narrowed);
    struct filter filter = {0};
    bool focus_is_gone = false; /* as after a reset of the recording */
    for (const struct top_step *step = model->steps; step < model->steps + model->step_count;
         step++) {
        if (pattern_mark_functions(&model->latest, step->name, NULL, 0, NULL) == 0)
            patterns_add(step->name, step->exclude ? &filter.exclude : &filter.focus, NULL);
        else
            focus_is_gone |= !step->exclude;
    }
    int result = model->step_count ? profile_copy(&model->narrowed, &model->latest) : 0;
    if (!result && focus_is_gone)
        model->narrowed.nodes.count = model->narrowed.samples.count = 0;
    result = result ?: filter_apply(&filter, &model->narrowed, NULL);
    model->whole = profile_weight(top_model_profile(model));
    return result ?: top_model_refresh(model);
}

int top_model_update(struct top_model *model, struct profile *profile)
{
    profile_deinit(&model->latest);
    model->latest = *profile;
    *profile = (struct profile){0};
    return narrow(model);
}

int top_model_set_mode(struct top_model *model, enum top_mode mode, bool of_selected)
{
    const char *name = of_selected ? top_model_selected(model) : NULL;
    free(model->callee);
    model->callee = name ? strdup(name) : NULL;
    model->mode = mode;
    call_tree_deinit(&model->tree);
    return name && !model->callee ? -ENOMEM : top_model_refresh(model);
}

int top_model_set_open(struct top_model *model, bool open)
{
    if (!model->rows.count)
        return 0;
    const struct top_row *row = &model->rows.items[model->cursor];
    model->cursor_moved = true;
    if (open || row->open)
        return map_put(&model->toggles, row->path, open) ?: top_model_refresh(model);
    while (row->depth && model->rows.items[model->cursor].depth >= row->depth)
        model->cursor--;
    return 0;
}

int top_model_add_step(struct top_model *model, bool exclude)
{
    const char *name = top_model_selected(model);
    if (!name || model->step_count == TOP_MAX_STEPS)
        return 0;
    model->steps[model->step_count] = (struct top_step){strdup(name), exclude};
    return model->steps[model->step_count++].name ? narrow(model) : -ENOMEM;
}

int top_model_keep_steps(struct top_model *model, size_t count)
{
    while (model->step_count > count)
        free(model->steps[--model->step_count].name);
    return narrow(model);
}

void top_model_move(struct top_model *model, long rows)
{
    long last = (long)model->rows.count - 1;
    model->cursor = (size_t)MAX(MIN((long)model->cursor + rows, last), 0);
    model->cursor_moved = true;
}

void top_model_find(struct top_model *model, bool or_here)
{
    for (size_t i = 0; i < model->rows.count; i++) {
        size_t row = (model->cursor + i + !or_here) % model->rows.count;
        if (model->rows.items[row].matches) {
            top_model_move(model, (long)row - (long)model->cursor);
            return;
        }
    }
}
