#include "common/format/gzip.h"

#include <errno.h>
#include <libdeflate.h>

#include "common/base/cleanup.h"

#define GZIP_LEVEL 1

int gzip_write(FILE *stream, const void *bytes, size_t length)
{
    size_t room = libdeflate_gzip_compress_bound(NULL, length);
    AUTO_FREE void *packed = malloc(room);
    struct libdeflate_compressor *compressor =
        packed ? libdeflate_alloc_compressor(GZIP_LEVEL) : NULL;
    if (!compressor)
        return -ENOMEM;
    fwrite(packed, 1, libdeflate_gzip_compress(compressor, bytes, length, packed, room), stream);
    libdeflate_free_compressor(compressor);
    return 0;
}
