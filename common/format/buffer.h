/* Output in many small pieces, gathered into large writes: far cheaper than a stdio call each.
 * Errors of the stream stay in it. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "common/base/decimal.h"

#define BUFFER_BYTES 65536

struct buffer {
    FILE *stream;
    size_t used;
    int failure; /* -ENOMEM once a JSON value could not be made */
    char bytes[BUFFER_BYTES];
};

/* Returns `failure`. */
int buffer_flush(struct buffer *buffer);

void buffer_add_long(struct buffer *buffer, const void *bytes, size_t length);

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    if (length > BUFFER_BYTES - buffer->used) {
        buffer_add_long(buffer, bytes, length);
        return;
    }
    memcpy(buffer->bytes + buffer->used, bytes, length);
    buffer->used += length;
}

static inline void buffer_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

static inline void buffer_number(struct buffer *buffer, uint64_t number)
{
    char digits[DECIMAL_MAX_DIGITS], *start = decimal_before(digits + sizeof digits, number);
    buffer_add(buffer, start, (size_t)(digits + sizeof digits - start));
}

/* For short pieces that are rare. */
void buffer_format(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The comma before every item of a list but the first. */
static inline void buffer_comma(struct buffer *buffer, size_t index)
{
    if (index)
        buffer_text(buffer, ",");
}

struct json_t;

/* Takes the reference; NULL counts as lack of memory. The text is ASCII without a `<`, so it is
 * safe in a terminal and in a script element. */
void buffer_json(struct buffer *buffer, struct json_t *value);

/* The same for an object, without its braces. */
void buffer_json_members(struct buffer *buffer, struct json_t *object);
