#include <ctype.h>
#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/format/buffer.h"
#include "common/format/folded.h"
#include "common/format/writers.h"
#include "common/profile/call_tree.h"
#include "common/profile/timeline.h"
#include "common/view/amount.h"
#include "common/view/heading.h"

struct folder {
    struct call_tree tree;
    struct string_pool names;
    uint32_t *spellings; /* in `names`: of each function, then of each thread; 0 until needed */
    ARRAY(char) line;
    ARRAY(size_t) ends; /* of the line, at each depth */
};

/* The format has no escapes, so whatever a reader would take for syntax is replaced. */
static uint32_t spell(struct string_pool *names, const char *name, const char *suffix)
{
    AUTO_FREE char *plain = strdup(*name ? name : "[unknown]");
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *stream = plain ? open_memstream(&text, &length) : NULL;
    if (!stream)
        return 0;
    for (char *special = plain; (special = strpbrk(special, ";\r\n\t"));)
        *special = *special == ';' ? ':' : ' ';
    char *space = strrchr(plain, ' ');
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_'; /* not a second count */
    if (*plain == '#' || *plain == ' ' || strncmp(plain, "//", 2) == 0)
        *plain = '_'; /* not a comment */
    text_write(stream, plain);
    fputs(suffix, stream);
    return fclose(stream) == 0 ? string_pool_intern(names, text) : 0;
}

static uint32_t spelling_of(struct folder *folder, uint32_t node)
{
    const struct call_tree *tree = &folder->tree;
    bool is_thread = call_tree_is_thread(tree, node);
    uint32_t row = tree->nodes.items[node].function;
    uint32_t *spelling = &folder->spellings[row + (is_thread ? tree->profile->functions.count : 0)];
    if (*spelling)
        return *spelling;
    if (is_thread)
        return *spelling = spell(&folder->names, heading_thread(tree->profile, row).text, "");
    bool in_kernel = call_tree_function(tree, node)->kind == FUNCTION_KERNEL;
    return *spelling = spell(&folder->names, call_tree_name(tree, node),
                             in_kernel ? FOLDED_KERNEL_SUFFIX : "");
}

static int extend_line(struct folder *folder, struct call_walk walk)
{
    uint32_t name = spelling_of(folder, walk.node);
    size_t start = walk.depth > 1 ? folder->ends.items[walk.depth - 2] + 1 : 0;
    size_t end = start + string_pool_length(&folder->names, name);
    folder->ends.count = walk.depth - 1;
    if (!name || ARRAY_RESERVE(&folder->line, end + 1) < 0 || ARRAY_PUSH(&folder->ends, end) < 0)
        return -ENOMEM;
    memcpy(folder->line.items + start, string_pool_text(&folder->names, name), end - start);
    folder->line.items[end] = ';';
    folder->line.count = end;
    return 0;
}

static int write_lines(struct folder *folder, FILE *stream)
{
    struct call_tree *tree = &folder->tree;
    struct buffer buffer = {stream};
    struct rounding rounding = rounding_start(amount_count_weight(tree->profile));
    call_tree_sort_children(tree, 0, CALLS_BY_NAME);
    for (struct call_walk walk = {0}; call_tree_next(tree, &walk, true);) {
        call_tree_sort_children(tree, walk.node, CALLS_BY_NAME);
        if (extend_line(folder, walk) < 0)
            return -ENOMEM;
        uint64_t self = tree->nodes.items[walk.node].self;
        uint64_t count = self ? rounding_next(&rounding, self) : 0;
        if (!count)
            continue;
        buffer_add(&buffer, folder->line.items, folder->line.count);
        buffer_text(&buffer, " ");
        buffer_number(&buffer, count);
        buffer_text(&buffer, "\n");
    }
    return buffer_flush(&buffer);
}

int folded_write(FILE *stream, const struct profile *profile, const struct format_options *options,
                 struct error *error)
{
    (void)error;
    AUTO_FREE uint32_t *spellings =
        calloc(profile->functions.count + profile->threads.count + 1, sizeof *spellings);
    struct folder folder = {.spellings = spellings};
    struct call_tree_options shape = {.by_thread = options->by_thread, .by_name = true};
    int result = !spellings ? -ENOMEM
                            : call_tree_init(&folder.tree, profile, shape) ?: write_lines(&folder, stream);
    call_tree_deinit(&folder.tree);
    string_pool_deinit(&folder.names);
    ARRAY_FREE(&folder.line);
    ARRAY_FREE(&folder.ends);
    return result;
}
