/* The one way to read bytes that come from outside. Little-endian. A read past the end gives
 * zero, sets `failed` and empties the cursor, so a parser may check once, after several reads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t bytes)
{
    return (struct cursor){data, bytes, false};
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->left = 0;
    cursor->failed = true;
}

/* The next `bytes` bytes, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t bytes)
{
    const uint8_t *taken = cursor->next;
    if (__builtin_expect(bytes > cursor->left || !taken, 0)) {
        cursor_fail(cursor);
        return NULL;
    }
    cursor->next += bytes;
    cursor->left -= bytes;
    return taken;
}

/* What is left after `offset` more bytes. */
static inline struct cursor cursor_at(struct cursor cursor, uint64_t offset)
{
    cursor_take(&cursor, offset);
    return cursor;
}

/* Takes the next `bytes` bytes, as a cursor of their own. */
static inline struct cursor cursor_split(struct cursor *cursor, uint64_t bytes)
{
    const uint8_t *taken = cursor_take(cursor, bytes);
    return (struct cursor){taken, taken ? bytes : 0, !taken};
}

/* An integer of 1 to 8 bytes. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t bytes)
{
    uint64_t value = 0;
    const uint8_t *taken = cursor_take(cursor, bytes);
    if (taken)
        memcpy(&value, taken, bytes);
    return value;
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t bytes)
{
    size_t spare_bits = 64 - 8 * bytes;
    return (int64_t)(cursor_unsigned(cursor, bytes) << spare_bits) >> spare_bits;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_unsigned(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_unsigned(cursor, 8);
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && byte & 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7)
                                                          : value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb128(cursor, true);
}

/* A NUL-terminated string, or NULL. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const uint8_t *end = cursor->left ? memchr(cursor->next, 0, cursor->left) : NULL;
    return (const char *)cursor_take(cursor, end ? (size_t)(end - cursor->next) + 1 : UINT64_MAX);
}
