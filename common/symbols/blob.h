/* Bytes on the heap. A zeroed blob is empty. */
#pragma once

#include <stdlib.h>

#include "common/symbols/cursor.h"

struct blob {
    uint8_t *data;
    size_t bytes;
};

/* Adds that many bytes, not set, and returns the first. NULL for none, or when memory is short. */
static inline uint8_t *blob_extend(struct blob *blob, size_t bytes)
{
    uint8_t *data = bytes ? realloc(blob->data, blob->bytes + bytes) : NULL;
    if (!data)
        return NULL;
    *blob = (struct blob){data, blob->bytes + bytes};
    return data + blob->bytes - bytes;
}

static inline struct cursor blob_cursor(struct blob blob)
{
    return cursor_over(blob.data, blob.bytes);
}

static inline void blob_free(struct blob *blob)
{
    free(blob->data);
    *blob = (struct blob){0};
}
