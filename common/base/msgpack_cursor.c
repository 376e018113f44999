#include "common/base/msgpack_cursor.h"

#define FIRST_TAG 0xc0

/* How the tags from 0xc0 on continue: a big-endian number, then content of that length if it is
 * `sized`, then `fixed_bytes` more. */
static const struct shape {
    enum token_type type;
    uint8_t number_bytes;
    bool sized;
    uint8_t fixed_bytes;
} shapes[] = {
    {TOKEN_NIL},
    {TOKEN_INVALID},
    {TOKEN_BOOL},
    {TOKEN_BOOL},
    {TOKEN_OTHER, 1, true}, /* binary */
    {TOKEN_OTHER, 2, true},
    {TOKEN_OTHER, 4, true},
    {TOKEN_OTHER, 1, true, 1}, /* extensions */
    {TOKEN_OTHER, 2, true, 1},
    {TOKEN_OTHER, 4, true, 1},
    {TOKEN_OTHER, 4}, /* floats */
    {TOKEN_OTHER, 8},
    {TOKEN_UNSIGNED, 1},
    {TOKEN_UNSIGNED, 2},
    {TOKEN_UNSIGNED, 4},
    {TOKEN_UNSIGNED, 8},
    {TOKEN_NEGATIVE, 1},
    {TOKEN_NEGATIVE, 2},
    {TOKEN_NEGATIVE, 4},
    {TOKEN_NEGATIVE, 8},
    {TOKEN_OTHER, 0, false, 2}, /* extensions of fixed size */
    {TOKEN_OTHER, 0, false, 3},
    {TOKEN_OTHER, 0, false, 5},
    {TOKEN_OTHER, 0, false, 9},
    {TOKEN_OTHER, 0, false, 17},
    {TOKEN_TEXT, 1, true},
    {TOKEN_TEXT, 2, true},
    {TOKEN_TEXT, 4, true},
    {TOKEN_ARRAY, 2},
    {TOKEN_ARRAY, 4},
    {TOKEN_MAP, 2},
    {TOKEN_MAP, 4},
};

static bool has(const struct msgpack_cursor *cursor, uint64_t bytes)
{
    return bytes <= (uint64_t)(cursor->end - cursor->next);
}

bool msgpack_cursor_head(struct msgpack_cursor *cursor, struct token *token,
                         uint64_t *content_bytes)
{
    *token = (struct token){TOKEN_CUT_OFF};
    *content_bytes = 0;
    if (!has(cursor, 1))
        return false;
    uint8_t tag = *cursor->next++;
    if (tag < 0x80 || tag >= 0xe0) {
        *token =
            (struct token){tag < 0x80 ? TOKEN_UNSIGNED : TOKEN_NEGATIVE, (uint64_t)(int8_t)tag};
        return true;
    }

    struct shape shape = tag >= FIRST_TAG ? shapes[tag - FIRST_TAG]
                         : tag >= 0xa0    ? (struct shape){TOKEN_TEXT, .sized = true}
                                          : (struct shape){tag >= 0x90 ? TOKEN_ARRAY : TOKEN_MAP};
    *token = (struct token){shape.type,
                            tag >= FIRST_TAG ? tag == 0xc3 : tag & (tag >= 0xa0 ? 0x1f : 0x0f)};
    if (!has(cursor, shape.number_bytes))
        return false;
    if (token->type == TOKEN_NEGATIVE && *cursor->next < 0x80)
        token->type = TOKEN_UNSIGNED;
    else if (token->type == TOKEN_NEGATIVE)
        token->value = UINT64_MAX;
    for (int i = 0; i < shape.number_bytes; i++)
        token->value = token->value << 8 | *cursor->next++;
    *content_bytes = (shape.sized ? token->value : 0) + shape.fixed_bytes;
    return true;
}

__attribute__((flatten)) struct token msgpack_cursor_next_general(struct msgpack_cursor *cursor)
{
    struct token token;
    uint64_t content_bytes;
    if (!msgpack_cursor_head(cursor, &token, &content_bytes) ||
        !has(cursor, content_bytes + token_value_count(token)))
        return (struct token){TOKEN_CUT_OFF};
    cursor->next += content_bytes;
    return token;
}

enum token_type msgpack_cursor_skip(struct msgpack_cursor *cursor)
{
    for (uint64_t pending = 1; pending; pending--) {
        struct token token = msgpack_cursor_next(cursor);
        if (token.type >= TOKEN_INVALID)
            return token.type;
        pending += token_value_count(token);
    }
    return TOKEN_OTHER;
}
