/* A Gecko thread's stacks, frames and strings. */
#include <errno.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/gecko.h"
#include "common/profile/metric.h"

int gecko_tables_init(struct gecko *gecko)
{
    gecko->stacks.rows = calloc(gecko->chronicle.tracks.tree.nodes.count + 1, sizeof(uint32_t));
    gecko->frames.rows = calloc(gecko->chronicle.profile->functions.count + 1, sizeof(uint32_t));
    return gecko->stacks.rows && gecko->frames.rows ? 0 : -ENOMEM;
}

void gecko_tables_deinit(struct gecko *gecko)
{
    ARRAY_FREE(&gecko->stacks.ids);
    ARRAY_FREE(&gecko->frames.ids);
    ARRAY_FREE(&gecko->strings);
    free(gecko->stacks.rows);
    free(gecko->frames.rows);
}

void gecko_milliseconds(struct buffer *out, uint64_t ns)
{
    uint64_t us = ns / NS_PER_US;
    char fraction[] = {'.', (char)('0' + us / 100 % 10), (char)('0' + us / 10 % 10),
                       (char)('0' + us % 10)};
    buffer_number(out, us / 1000);
    buffer_add(out, fraction, us % 1000 ? sizeof fraction : 0);
}

/* The outermost gets the first row. */
uint32_t gecko_stack_row(struct gecko *gecko, uint32_t node)
{
    const struct call_node *nodes = gecko->chronicle.tracks.tree.nodes.items;
    struct gecko_table *stacks = &gecko->stacks;
    size_t missing = 0;
    for (uint32_t at = node; at && !stacks->rows[at]; at = nodes[at].parent)
        missing++;
    gecko->out.failure |= ARRAY_RESERVE(&stacks->ids, stacks->ids.count + missing);
    if (gecko->out.failure)
        return 0;
    size_t row = stacks->ids.count += missing;
    for (uint32_t at = node; missing--; at = nodes[at].parent) {
        stacks->rows[at] = (uint32_t)row;
        stacks->ids.items[--row] = at;
    }
    return stacks->rows[node] - 1;
}

uint32_t gecko_find_string(const struct gecko *gecko, uint64_t key)
{
    return map_get(&gecko->string_index, key);
}

uint32_t gecko_add_string(struct gecko *gecko, uint64_t key, json_t *text)
{
    uint32_t row = (uint32_t)gecko->strings.count;
    if (map_put(&gecko->string_index, key, row) < 0 || ARRAY_PUSH(&gecko->strings, text) < 0) {
        gecko->out.failure = -ENOMEM;
        json_decref(text);
    }
    return row;
}

static void empty(struct gecko_table *table)
{
    while (table->ids.count)
        table->rows[table->ids.items[--table->ids.count]] = 0;
}

static void write_stacks(struct gecko *gecko)
{
    struct buffer *out = &gecko->out;
    struct gecko_table *stacks = &gecko->stacks, *frames = &gecko->frames;
    buffer_text(out, ",\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[");
    for (size_t i = 0; i < stacks->ids.count; i++) {
        const struct call_node *node =
            &gecko->chronicle.tracks.tree.nodes.items[stacks->ids.items[i]];
        if (!frames->rows[node->function]) {
            out->failure |= ARRAY_PUSH(&frames->ids, node->function);
            frames->rows[node->function] = (uint32_t)frames->ids.count;
        }
        buffer_text(out, i ? ",[" : "[");
        if (node->parent)
            buffer_number(out, stacks->rows[node->parent] - 1);
        buffer_text(out, node->parent ? "," : "null,");
        buffer_number(out, frames->rows[node->function] - 1);
        buffer_text(out, "]");
    }
    buffer_text(out, "]}");
}

static unsigned category_of(const struct profile *profile, uint32_t function)
{
    const char *name = profile_function_name(profile, function);
    if (!metric_is_state(profile, function) || strcmp(name, METRIC_UNKNOWN) == 0)
        return profile->functions.items[function].kind;
    return strcmp(name, METRIC_RUNNABLE) == 0 ? GECKO_RUNNABLE : GECKO_BLOCKED;
}

/* Their names follow the markers' strings. */
static void write_frames(struct gecko *gecko)
{
    struct buffer *out = &gecko->out;
    buffer_text(out, ",\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,"
                     "\"innerWindowID\":2,\"implementation\":3,\"optimizations\":4,\"line\":5,"
                     "\"column\":6,\"category\":7,\"subcategory\":8},\"data\":[");
    for (size_t i = 0; i < gecko->frames.ids.count; i++) {
        buffer_text(out, i ? ",[" : "[");
        buffer_number(out, gecko->strings.count + i);
        buffer_text(out, ",false,0,null,null,null,null,");
        buffer_number(out, category_of(gecko->chronicle.profile, gecko->frames.ids.items[i]));
        buffer_text(out, ",0]");
    }
    buffer_text(out, "]}");
}

/* "function (in library)". A leading 0x would be taken for an address, and a parenthesis in the
 * library for its end. */
static json_t *location_of(const struct profile *profile, uint32_t function)
{
    const char *name = profile_function_name(profile, function);
    AUTO_FREE char *library = strdup(profile_function_place(profile, function));
    if (!library)
        return NULL;
    for (char *at = library; (at = strpbrk(at, "()"));)
        *at = *at == '(' ? '[' : ']';
    return json_pack("s++++", strncmp(name, "0x", 2) == 0 ? "_" : "", name, *library ? " (in " : "",
                     library, *library ? ")" : "");
}

void gecko_write_tables(struct gecko *gecko)
{
    struct buffer *out = &gecko->out;
    write_stacks(gecko);
    write_frames(gecko);
    buffer_text(out, ",\"stringTable\":[");
    for (size_t i = 0; i < gecko->strings.count; i++) {
        buffer_comma(out, i);
        buffer_json(out, gecko->strings.items[i]);
    }
    for (size_t i = 0; i < gecko->frames.ids.count; i++) {
        buffer_comma(out, gecko->strings.count + i);
        buffer_json(out, location_of(gecko->chronicle.profile, gecko->frames.ids.items[i]));
    }
    buffer_text(out, "]");
    empty(&gecko->stacks);
    empty(&gecko->frames);
    gecko->strings.count = 0;
    map_deinit(&gecko->string_index);
}
