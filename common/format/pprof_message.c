#include "common/format/pprof_message.h"

#include <errno.h>
#include <stdalign.h>
#include <sys/param.h>

#include "common/format/readers.h"

#define SAMPLE_TAG (2 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
#define LAST_FIELD 15
#define SNIFF_BYTES 4096

/* Passes over a field, and returns its tag. */
static uint64_t next_field(struct cursor *cursor, struct cursor *content)
{
    uint64_t tag = cursor_uleb(cursor), number = cursor_uleb(cursor);
    if ((tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        *content = cursor_split(cursor, number);
    else if ((tag & 7) != PROTOBUF_C_WIRE_TYPE_VARINT || tag < 8)
        cursor_fail(cursor);
    return tag;
}

/* Text may begin with what looks like a tag, but never holds the control bytes of the rest. */
bool pprof_recognize(const void *bytes, size_t length)
{
    struct cursor cursor = cursor_over(bytes, length), content;
    uint64_t tag = next_field(&cursor, &content);
    if (cursor.failed || tag >> 3 > LAST_FIELD)
        return false;
    size_t controls = 0, seen = MIN(length, SNIFF_BYTES);
    for (const uint8_t *byte = bytes; byte < (const uint8_t *)bytes + seen; byte++)
        controls += *byte <= '\b' || *byte == 0x10 || *byte == 0x12;
    return controls > 1 + seen / 256;
}

int pprof_message_init(struct pprof_message *message, const void *bytes, size_t length)
{
    *message = (struct pprof_message){.rest = cursor_over(bytes, length)};
    struct cursor cursor = message->rest, content;
    while (cursor.left) {
        const uint8_t *start = cursor.next;
        if (next_field(&cursor, &content) == SAMPLE_TAG || cursor.failed)
            continue;
        size_t size = (size_t)(cursor.next - start);
        if (ARRAY_APPEND(&message->arena, start, size) < 0)
            return -ENOMEM;
    }
    if (!cursor.failed && message->arena.count)
        message->header =
            pprof__profile__unpack(NULL, message->arena.count, (uint8_t *)message->arena.items);
    return message->header ? 0 : -EBADMSG;
}

void pprof_message_deinit(struct pprof_message *message)
{
    pprof__profile__free_unpacked(message->header, NULL);
    ARRAY_FREE(&message->arena);
}

/* When it runs out, `count` is left beyond `capacity`. */
static void *arena_take(void *opaque, size_t bytes)
{
    struct pprof_message *message = opaque;
    size_t start = message->arena.count;
    message->arena.count += roundup(bytes, alignof(max_align_t));
    return message->arena.count <= message->arena.capacity ? message->arena.items + start : NULL;
}

static void arena_keep(void *opaque, void *block)
{
    (void)opaque, (void)block;
}

int pprof_message_next(struct pprof_message *message, Pprof__Sample **sample)
{
    struct cursor content = {0};
    do {
        if (!message->rest.left)
            return 0;
    } while (next_field(&message->rest, &content) != SAMPLE_TAG);

    ProtobufCAllocator allocator = {arena_take, arena_keep, message};
    for (;;) {
        message->arena.count = 0;
        *sample = pprof__sample__unpack(&allocator, content.left, content.next);
        if (*sample || message->arena.count <= message->arena.capacity)
            return *sample ? 1 : -EBADMSG;
        if (ARRAY_RESERVE(&message->arena, 2 * message->arena.count) < 0)
            return -ENOMEM;
    }
}
