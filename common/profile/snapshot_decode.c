#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/msgpack_cursor.h"
#include "common/profile/limits.h"
#include "common/profile/snapshot.h"
#include "common/profile/snapshot_schema.h"

struct decoder {
    struct msgpack_cursor cursor;
    struct profile *profile;
    struct error *error;
    const char *table, *column; /* where it is, for messages */
    uint64_t column_sum;
    uint64_t rows_needed[TABLE_COUNT]; /* one more than the highest index into each table */
};

static int refuse(const struct decoder *decoder, const char *problem)
{
    return error_set(decoder->error, -EBADMSG, "the snapshot is damaged: %s%s%s %s",
                     decoder->table ?: "its top level", decoder->column ? "." : "",
                     decoder->column ?: "", problem);
}

static int refuse_token(const struct decoder *decoder, enum token_type type)
{
    if (type == TOKEN_CUT_OFF)
        return error_set(decoder->error, -EBADMSG,
                         "the snapshot is cut off; dump or copy it again");
    return refuse(decoder, "holds a value of the wrong type or size");
}

static int expect(struct decoder *decoder, enum token_type type, struct token *token)
{
    *token = msgpack_cursor_next(&decoder->cursor);
    return token->type == type ? 0 : refuse_token(decoder, token->type);
}

static int skip(struct decoder *decoder)
{
    enum token_type type = msgpack_cursor_skip(&decoder->cursor);
    return type == TOKEN_OTHER ? 0 : refuse_token(decoder, type);
}

/* Whether the token that was just read is this text. */
static bool is_text(const struct decoder *decoder, struct token token, const char *text)
{
    return token.type == TOKEN_TEXT && token.value == strlen(text) &&
           memcmp(msgpack_cursor_text(&decoder->cursor, token), text, token.value) == 0;
}

static inline bool convert(struct decoder *decoder, const struct column *column, struct token token,
                           void *field)
{
    uint32_t *word = field;
    bool number = token.type == TOKEN_UNSIGNED;
    switch (column->type) {
    case COLUMN_ORDINAL:
    case COLUMN_INDEX_OR_NIL:
        if (token.type == TOKEN_NIL)
            return *word = column->type == COLUMN_ORDINAL ? 0 : PROFILE_NONE, true;
        __attribute__((fallthrough));
    case COLUMN_INDEX:
        if (token.value >= decoder->rows_needed[column->target])
            decoder->rows_needed[column->target] = token.value + 1;
        __attribute__((fallthrough));
    case COLUMN_U32:
        *word = (uint32_t)token.value + (column->type == COLUMN_ORDINAL);
        return number && token.value <= UINT32_MAX;
    case COLUMN_I32:
        *word = (uint32_t)token.value;
        return number ? token.value <= INT32_MAX
                      : token.type == TOKEN_NEGATIVE && (int64_t)token.value >= INT32_MIN;
    case COLUMN_WEIGHT:
        decoder->column_sum += token.value > LIMIT_WEIGHT ? LIMIT_WEIGHT + 1 : token.value;
        __attribute__((fallthrough));
    case COLUMN_U64:
        return *(uint64_t *)field = token.value, number;
    case COLUMN_SPAN:
        return *(uint64_t *)field = token.value, number && token.value <= LIMIT_WEIGHT;
    case COLUMN_BOOL:
        return *(bool *)field = token.value, token.type == TOKEN_BOOL;
    case COLUMN_TEXT:
        if (token.type == TOKEN_TEXT)
            *word =
                string_pool_intern_bytes(&decoder->profile->strings,
                                         msgpack_cursor_text(&decoder->cursor, token), token.value);
        return token.type == TOKEN_TEXT;
    case COLUMN_ENUM:
        for (*word = 0; column->names[*word]; ++*word)
            if (is_text(decoder, token, column->names[*word]))
                return true;
    }
    return false;
}

static int read_fields(struct decoder *decoder, const struct column *column, char *rows,
                       size_t count, size_t row_bytes)
{
    decoder->column_sum = 0;
    for (size_t i = 0; i < count; i++) {
        struct token token = msgpack_cursor_next(&decoder->cursor);
        if (!convert(decoder, column, token, rows + i * row_bytes + column->offset))
            return refuse_token(decoder, token.type);
        if (decoder->column_sum > LIMIT_WEIGHT)
            return limits_refuse_weight(decoder->error);
    }
    return 0;
}

static size_t required_columns(const struct table *table)
{
    size_t count = 0;
    for (size_t i = 0; i < table->column_count; i++)
        count += !table->columns[i].optional;
    return count;
}

static int read_column(struct decoder *decoder, const struct table *table,
                       const struct column *column, bool first)
{
    if (table == &snapshot_recording)
        return read_fields(decoder, column, (char *)&decoder->profile->recording, 1, 0);
    struct token array;
    int result = expect(decoder, TOKEN_ARRAY, &array);
    if (result < 0)
        return result;
    struct table_rows *rows = snapshot_rows(decoder->profile, table);
    if (first && array.value) {
        if (array.value > LIMIT_ROWS)
            return limits_refuse_rows(table->name, decoder->error);
        if (array.value * required_columns(table) >
            (size_t)(decoder->cursor.end - decoder->cursor.next))
            return refuse_token(decoder, TOKEN_CUT_OFF);
        rows->items = calloc(array.value, table->row_bytes);
        if (!rows->items)
            return -ENOMEM;
        rows->count = rows->capacity = array.value;
    }
    if (array.value != rows->count)
        return refuse(decoder, "is not as long as the other columns");
    return read_fields(decoder, column, rows->items, rows->count, table->row_bytes);
}

/* Notes that the key at `position` of its map's known keys has been met. */
static int meet(const struct decoder *decoder, uint32_t *met, size_t position)
{
    if (*met >> position & 1)
        return refuse(decoder, "occurs twice");
    *met |= 1U << position;
    return 0;
}

static int read_table(struct decoder *decoder, const struct table *table)
{
    struct token map, key;
    uint32_t met = 0;
    int result = expect(decoder, TOKEN_MAP, &map);
    for (uint64_t pair = 0; !result && pair < map.value; pair++) {
        decoder->column = NULL;
        result = expect(decoder, TOKEN_TEXT, &key);
        if (result < 0)
            return result;
        size_t i = 0;
        while (i < table->column_count && !is_text(decoder, key, table->columns[i].name))
            i++;
        if (i == table->column_count) {
            result = skip(decoder);
            continue;
        }
        bool first = !met;
        decoder->column = table->columns[i].name;
        result = meet(decoder, &met, i) ?: read_column(decoder, table, &table->columns[i], first);
    }
    for (size_t i = 0; !result && i < table->column_count; i++) {
        decoder->column = table->columns[i].name;
        result = met >> i & 1 || table->columns[i].optional ? 0 : refuse(decoder, "is missing");
    }
    decoder->column = NULL;
    return result;
}

static const struct table *table_at(size_t position)
{
    return position < TABLE_COUNT ? &snapshot_tables[position] : &snapshot_recording;
}

static int read_tables(struct decoder *decoder)
{
    struct token map, key;
    uint32_t met = 0;
    int result = expect(decoder, TOKEN_MAP, &map);
    for (uint64_t pair = 0; !result && pair < map.value; pair++) {
        decoder->table = NULL;
        result = expect(decoder, TOKEN_TEXT, &key);
        if (result < 0)
            return result;
        size_t i = 0;
        while (i <= TABLE_COUNT && !is_text(decoder, key, table_at(i)->name))
            i++;
        if (i > TABLE_COUNT) {
            result = skip(decoder);
            continue;
        }
        decoder->table = table_at(i)->name;
        result = meet(decoder, &met, i) ?: read_table(decoder, table_at(i));
    }
    for (size_t i = 0; !result && i <= TABLE_COUNT; i++) {
        decoder->table = table_at(i)->name;
        result = met >> i & 1 || table_at(i)->optional ? 0 : refuse(decoder, "is missing");
    }
    decoder->table = NULL;
    if (!result && decoder->cursor.next != decoder->cursor.end)
        return refuse(decoder, "is followed by other data; to add snapshots, use `profctl merge`");
    return result;
}

/* Comes first, wherever the key is: a newer version may lay everything else out differently. */
static int check_version(struct decoder decoder)
{
    struct token map, key, version;
    int result = expect(&decoder, TOKEN_MAP, &map);
    for (uint64_t pair = 0; !result && pair < map.value; pair++) {
        result = expect(&decoder, TOKEN_TEXT, &key);
        if (result < 0 || !is_text(&decoder, key, "version")) {
            result = result ?: skip(&decoder);
            continue;
        }
        decoder.table = "version";
        result = expect(&decoder, TOKEN_UNSIGNED, &version);
        if (result < 0 || version.value == SNAPSHOT_VERSION)
            return result;
        if (version.value == 0)
            return refuse(&decoder, "is 0");
        return error_set(decoder.error, -EPROTONOSUPPORT,
                         "the snapshot has version %" PRIu64
                         ", and this build reads version %d; open it with a newer profctl",
                         version.value, SNAPSHOT_VERSION);
    }
    return result
               ?: error_set(decoder.error, -EBADMSG,
                            "this is msgpack, but no profd snapshot: it has no version");
}

/* Takes each child's total from its parent's, which must leave the parent's self time. */
static int check_nodes(struct decoder *decoder)
{
    struct profile_node *nodes = decoder->profile->nodes.items;
    size_t count = decoder->profile->nodes.count;
    decoder->table = "nodes";
    for (size_t i = 0; i < count; i++) {
        uint32_t parent = nodes[i].parent;
        if (parent == PROFILE_NONE)
            continue;
        if (parent >= i || nodes[parent].thread != nodes[i].thread)
            return refuse(decoder, "has a parent that follows its child or is in another thread");
        nodes[parent].total_ns -= nodes[i].total_ns;
    }
    for (size_t i = 0; i < count; i++)
        if (nodes[i].total_ns != nodes[i].self_ns)
            return refuse(decoder, "has totals that do not add up");
    profile_sum_totals(decoder->profile);
    return 0;
}

static int check_labels(struct decoder *decoder)
{
    const struct profile *profile = decoder->profile;
    AUTO_FREE uint8_t *sizes = calloc(profile->labels.count + 1, sizeof *sizes);
    if (!sizes)
        return -ENOMEM;
    decoder->table = "labels";
    for (size_t i = 0; i < profile->labels.count; i++) {
        uint32_t rest = profile->labels.items[i].rest;
        if (rest > i || sizes[rest] == LIMIT_LABELS)
            return refuse(decoder, "has a set that is too long or leads to a later row");
        sizes[i + 1] = sizes[rest] + 1;
    }
    return 0;
}

static int check_references(struct decoder *decoder)
{
    const struct profile_recording *recording = &decoder->profile->recording;
    decoder->table = "recording";
    if (!recording->period_ns || recording->start_unix_ns > INT64_MAX - LIMIT_WEIGHT)
        return refuse(decoder, "has an impossible period or start");
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        decoder->table = snapshot_tables[i].name;
        if (decoder->rows_needed[i] > snapshot_rows(decoder->profile, &snapshot_tables[i])->count)
            return refuse(decoder, "lacks a row that is referred to");
    }
    return check_nodes(decoder) ?: check_labels(decoder) ?: limits_check_frames(decoder->profile, decoder->error);
}

bool snapshot_recognize(const void *bytes, size_t length)
{
    /* A map, in its short form or with fewer than 256 keys. No UTF-8 text begins like that. */
    const uint8_t *start = bytes;
    return length &&
           ((start[0] & 0xf0) == 0x80 ||
            ((start[0] == 0xde || start[0] == 0xdf) && (length == 1 || !start[1]))) &&
           (length == 1 || !start[1] || (start[1] & 0xe0) == 0xa0);
}

int snapshot_decode(struct profile *profile, const void *bytes, size_t length, struct error *error)
{
    *profile = (struct profile){0};
    if (!snapshot_recognize(bytes, length))
        return error_set(error, -EBADMSG, "this is not a profd snapshot");
    struct decoder decoder = {{bytes, (const uint8_t *)bytes + length}, profile, error};
    int result = check_version(decoder)
                     ?: read_tables(&decoder) ?: profile->strings.failure ?: check_references(&decoder);
    if (result < 0)
        profile_deinit(profile);
    return result == -ENOMEM ? error_system(error, result, "cannot read the snapshot") : result;
}
