#include "common/base/array.h"

#include <errno.h>
#include <string.h>

int array_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes)
{
    size_t count = *capacity + *capacity / 2 + 8;
    if (count < wanted)
        count = wanted;
    void *block;
    memcpy(&block, items, sizeof block);
    block = reallocarray(block, count, item_bytes);
    if (!block)
        return -ENOMEM;
    memcpy(items, &block, sizeof block);
    *capacity = count;
    return 0;
}
