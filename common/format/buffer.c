#include "common/format/buffer.h"

#include <errno.h>
#include <jansson.h>
#include <stdarg.h>

int buffer_flush(struct buffer *buffer)
{
    fwrite(buffer->bytes, 1, buffer->used, buffer->stream);
    buffer->used = 0;
    return buffer->failure;
}

void buffer_add_long(struct buffer *buffer, const void *bytes, size_t length)
{
    buffer_flush(buffer);
    fwrite(bytes, 1, length, buffer->stream);
}

static int add_json_text(const char *text, size_t length, void *buffer)
{
    for (const char *bracket; (bracket = memchr(text, '<', length)); text = bracket + 1) {
        buffer_add(buffer, text, (size_t)(bracket - text));
        buffer_text(buffer, "\\u003c");
        length -= (size_t)(bracket + 1 - text);
    }
    buffer_add(buffer, text, length);
    return 0;
}

static void add_json(struct buffer *buffer, json_t *value, size_t flags)
{
    flags |= JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII;
    if (!value || json_dump_callback(value, add_json_text, buffer, flags) < 0)
        buffer->failure = -ENOMEM;
    json_decref(value);
}

void buffer_json(struct buffer *buffer, json_t *value)
{
    add_json(buffer, value, 0);
}

void buffer_json_members(struct buffer *buffer, json_t *object)
{
    add_json(buffer, object, JSON_EMBED);
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    buffer_text(buffer, text);
}
