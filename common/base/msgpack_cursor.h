/* Reads untrusted msgpack one token at a time, without allocating or recursing.
 *
 * msgpack-c can only build a whole tree of 24-byte objects, and sizes each array from its header
 * before it has seen the items: ten bytes of input can make it ask for 100 GB. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum token_type {
    TOKEN_OTHER, /* a float, binary or extension, with its content passed over */
    TOKEN_NIL,
    TOKEN_BOOL,
    TOKEN_UNSIGNED,
    TOKEN_NEGATIVE,
    TOKEN_TEXT,
    TOKEN_ARRAY,
    TOKEN_MAP,
    TOKEN_INVALID,
    TOKEN_CUT_OFF,
};

struct token {
    enum token_type type;
    uint64_t value; /* or the length of text, or the number of items or pairs that follow */
};

struct msgpack_cursor {
    const uint8_t *next, *end;
};

/* What a container holds; a map has two values to a pair. */
static inline uint64_t token_value_count(struct token token)
{
    return token.type == TOKEN_MAP ? 2 * token.value : token.type == TOKEN_ARRAY ? token.value : 0;
}

/* For input that is still arriving: reads a token up to its content, and says how long that is.
 * False if even so much is cut off; the type is then known if its first byte was there. */
bool msgpack_cursor_head(struct msgpack_cursor *cursor, struct token *token,
                         uint64_t *content_bytes);

struct token msgpack_cursor_next_general(struct msgpack_cursor *cursor);

/* A container is reported as cut off if the input is too short for its items. */
static inline struct token msgpack_cursor_next(struct msgpack_cursor *cursor)
{
    const uint8_t *at = cursor->next;
    if (cursor->end - at >= 5) { /* the small numbers that make up nearly all of a snapshot */
        if (at[0] < 0x80)
            return cursor->next += 1, (struct token){TOKEN_UNSIGNED, at[0]};
        if (at[0] == 0xcd)
            return cursor->next += 3, (struct token){TOKEN_UNSIGNED, (uint32_t)at[1] << 8 | at[2]};
        if (at[0] == 0xce) {
            uint32_t value = (uint32_t)at[1] << 24 | at[2] << 16 | at[3] << 8 | at[4];
            return cursor->next += 5, (struct token){TOKEN_UNSIGNED, value};
        }
    }
    return msgpack_cursor_next_general(cursor);
}

/* The bytes of the text token that was just read. */
static inline const char *msgpack_cursor_text(const struct msgpack_cursor *cursor,
                                              struct token text)
{
    return (const char *)cursor->next - text.value;
}

/* Passes over one whole value. Returns TOKEN_OTHER, TOKEN_INVALID or TOKEN_CUT_OFF. */
enum token_type msgpack_cursor_skip(struct msgpack_cursor *cursor);
