#include "common/symbols/inflate.h"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/param.h>
#include <zstd.h>

#define COMPRESSION_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
#define MAX_RATIO 1032     /* the most that deflate can reach */
#define XZ_MEMORY_BYTES (128 << 20)

static uint64_t output_limit(struct cursor stored)
{
    return MIN(stored.left * MAX_RATIO, ELF_MAX_PIECE_BYTES);
}

static bool inflate_zlib(struct cursor stored, struct blob plain)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater)
        return false;
    enum libdeflate_result result = libdeflate_zlib_decompress(inflater, stored.next, stored.left,
                                                               plain.data, plain.bytes, NULL);
    libdeflate_free_decompressor(inflater);
    return result == LIBDEFLATE_SUCCESS;
}

bool inflate_section(struct cursor stored, bool gnu_style, struct blob *output)
{
    uint32_t type = cursor_u32(&stored);
    uint64_t bytes;
    if (gnu_style) { /* "ZLIB", then the size, big-endian */
        type = ELFCOMPRESS_ZLIB;
        bytes = __builtin_bswap64(cursor_u64(&stored));
    } else { /* the rest of an Elf64_Chdr */
        cursor_u32(&stored);
        bytes = cursor_u64(&stored);
        cursor_u64(&stored);
    }
    struct blob plain = {bytes <= output_limit(stored) ? blob_extend(output, bytes) : NULL, bytes};
    if (plain.data && type == COMPRESSION_ZSTD)
        return ZSTD_decompress(plain.data, bytes, stored.next, stored.left) == bytes;
    return plain.data && type == ELFCOMPRESS_ZLIB && inflate_zlib(stored, plain);
}

struct blob inflate_xz(struct cursor stored)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    ARRAY(uint8_t) plain = {0};
    lzma_ret result = lzma_stream_decoder(&stream, XZ_MEMORY_BYTES, 0);
    stream.next_in = stored.next;
    stream.avail_in = stored.left;
    while (result == LZMA_OK && plain.count < output_limit(stored) &&
           ARRAY_RESERVE(&plain, plain.count + stored.left) == 0) {
        stream.next_out = plain.items + plain.count;
        stream.avail_out = plain.capacity - plain.count;
        result = lzma_code(&stream, LZMA_FINISH);
        plain.count = stream.total_out;
    }
    lzma_end(&stream);
    if (result != LZMA_STREAM_END)
        ARRAY_FREE(&plain);
    return (struct blob){plain.items, plain.count};
}
