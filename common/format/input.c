#include "common/format/input.h"

#include <errno.h>
#include <iconv.h>
#include <libdeflate.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/profile/limits.h"

#define READ_BYTES ((size_t)1 << 16)
#define MAX_DEFLATE_RATIO 1032
#define MIN_GZIP_BYTES 18

static int refuse_size(struct error *error)
{
    return error_set(error, -EFBIG, "it holds more than %zu GiB, which is the limit",
                     LIMIT_FILE_BYTES >> 30);
}

int input_read(struct input *input, int fd, struct error *error)
{
    struct stat status;
    size_t expected =
        fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    while (MAX(expected, input->bytes.count) <= LIMIT_FILE_BYTES) {
        size_t count = input->bytes.count;
        if (ARRAY_RESERVE(&input->bytes,
                          count < expected ? expected + READ_BYTES : count + READ_BYTES))
            return -ENOMEM;
        ssize_t got = read(fd, input->bytes.items + count, input->bytes.capacity - count);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return error_system(error, -errno, "cannot read it");
        input->bytes.count += (size_t)MAX(got, 0);
    }
    return refuse_size(error);
}

bool input_is_gzip(const void *bytes, size_t length)
{
    return length >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

static void free_decompressor(struct libdeflate_decompressor **decompressor)
{
    libdeflate_free_decompressor(*decompressor);
}

int input_gunzip(struct input *input, const void *bytes, size_t length, struct error *error)
{
    AUTO(free_decompressor)
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return -ENOMEM;
    /* The trailer has the size of the last member: as a rule, of all. */
    const char *next = bytes, *end = next + length;
    uint32_t stated = 0;
    if (length >= MIN_GZIP_BYTES)
        memcpy(&stated, end - sizeof stated, sizeof stated);
    size_t room = MIN(MIN(le32toh(stated), length * MAX_DEFLATE_RATIO), LIMIT_FILE_BYTES) ?: 1;
    while (next < end) {
        size_t taken, made;
        if (ARRAY_RESERVE(&input->bytes, room) < 0)
            return -ENOMEM;
        switch (libdeflate_gzip_decompress_ex(decompressor, next, (size_t)(end - next),
                                              input->bytes.items + input->bytes.count,
                                              room - input->bytes.count, &taken, &made)) {
        case LIBDEFLATE_SUCCESS:
            next += taken;
            input->bytes.count += made;
            break;
        case LIBDEFLATE_INSUFFICIENT_SPACE:
            if (room == LIMIT_FILE_BYTES)
                return refuse_size(error);
            room = MIN(4 * room, LIMIT_FILE_BYTES);
            break;
        default:
            return error_set(error, -EBADMSG, "its gzip data is cut off or damaged; copy it again");
        }
    }
    return 0;
}

bool input_is_utf16(const void *bytes, size_t length)
{
    return length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
}

int input_from_utf16(struct input *input, const void *bytes, size_t length, struct error *error)
{
    size_t room = length / 2 * 3 + 1;
    if (ARRAY_RESERVE(&input->bytes, room) < 0)
        return -ENOMEM;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return error_system(error, -errno, "cannot convert it from UTF-16");
    char *from = (char *)bytes, *to = input->bytes.items;
    bool failed = iconv(converter, &from, &length, &to, &room) == (size_t)-1;
    iconv_close(converter);
    input->bytes.count = (size_t)(to - input->bytes.items);
    return failed ? error_set(error, -EBADMSG, "its UTF-16 text is cut off or damaged") : 0;
}

void input_deinit(struct input *input)
{
    ARRAY_FREE(&input->bytes);
}
