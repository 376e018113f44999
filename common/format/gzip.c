#include "common/format/gzip.h"

#include <errno.h>
#include <libdeflate.h>

#include "common/base/cleanup.h"

#define QUICK_LEVEL 1

void *gzip_pack(int level, const void *bytes, size_t length, size_t *packed_bytes)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(level);
    if (!compressor)
        return NULL;
    size_t room = libdeflate_gzip_compress_bound(compressor, length);
    void *packed = malloc(room);
    if (packed)
        *packed_bytes = libdeflate_gzip_compress(compressor, bytes, length, packed, room);
    libdeflate_free_compressor(compressor);
    return packed;
}

int gzip_write(FILE *stream, const void *bytes, size_t length)
{
    size_t packed_bytes;
    AUTO_FREE void *packed = gzip_pack(QUICK_LEVEL, bytes, length, &packed_bytes);
    if (!packed)
        return -ENOMEM;
    fwrite(packed, 1, packed_bytes, stream);
    return 0;
}
