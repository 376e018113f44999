#include "common/protocol/wire.h"

#include <errno.h>
#include <sys/socket.h>

#include "common/base/cleanup.h"
#include "common/base/msgpack_cursor.h"
#include "common/base/text.h"

#define CHUNK_KEY "chunk"

enum {
    MAX_ERRNO = 4095
};

/* Counts a whole value, and the containers that it completes. True if it ends the message. */
static bool finish_value(struct wire_scanner *scanner)
{
    while (scanner->depth && --scanner->remaining[scanner->depth - 1] == 0)
        scanner->depth--;
    return scanner->depth == 0;
}

int wire_scan(struct wire_scanner *scanner, const uint8_t *bytes, size_t count, size_t max_bytes,
              struct error *error)
{
    if (!count)
        return 0;
    for (;;) {
        struct msgpack_cursor cursor = {bytes + scanner->offset, bytes + count};
        struct token token;
        uint64_t content_bytes;
        bool known = msgpack_cursor_head(&cursor, &token, &content_bytes);
        if (!scanner->offset && token.type != TOKEN_MAP)
            return error_set(error, -EBADMSG, "the message is not a msgpack map");
        if ((token.type == TOKEN_MAP || token.type == TOKEN_ARRAY) &&
            scanner->depth == WIRE_MAX_DEPTH)
            return error_set(error, -EBADMSG, "the message is nested more than %d deep",
                             WIRE_MAX_DEPTH);

        uint64_t end = known ? (size_t)(cursor.next - bytes) + content_bytes : count + 1;
        uint64_t values = token_value_count(token);
        if (end + values > max_bytes)
            return error_set(error, -EMSGSIZE, "the message is longer than %zu bytes", max_bytes);

        if (end > count)
            return 0;
        scanner->offset = end;
        if (values)
            scanner->remaining[scanner->depth++] = values;
        else if (finish_value(scanner))
            return 1;
    }
}

/* NULL unless it is UTF-8 without a NUL. */
static json_t *decode_text(const msgpack_object *object)
{
    const msgpack_object_str *text = &object->via.str;
    if (object->type != MSGPACK_OBJECT_STR || (text->size && memchr(text->ptr, 0, text->size)))
        return NULL;
    return json_stringn(text->size ? text->ptr : "", text->size);
}

/* NOLINTBEGIN(misc-no-recursion): received messages are at most WIRE_MAX_DEPTH deep */
static json_t *decode_value(const msgpack_object *object);

static json_t *decode_array(const msgpack_object_array *items)
{
    json_auto_t *array = json_array();
    for (uint32_t i = 0; i < items->size; i++)
        if (json_array_append_new(array, decode_value(&items->ptr[i])) < 0)
            return NULL;
    return TAKE(array);
}

static json_t *decode_map(const msgpack_object_map *entries)
{
    json_auto_t *map = json_object();
    for (uint32_t i = 0; i < entries->size; i++) {
        json_auto_t *key = decode_text(&entries->ptr[i].key);
        if (!key || json_object_get(map, json_string_value(key)) ||
            json_object_set_new(map, json_string_value(key), decode_value(&entries->ptr[i].val)) <
                0)
            return NULL;
    }
    return TAKE(map);
}

static json_t *decode_value(const msgpack_object *object)
{
    switch (object->type) {
    case MSGPACK_OBJECT_NIL:
        return json_null();
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(object->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        return object->via.u64 > INT64_MAX ? NULL : json_integer(object->via.i64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(object->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return json_real(object->via.f64);
    case MSGPACK_OBJECT_ARRAY:
        return decode_array(&object->via.array);
    case MSGPACK_OBJECT_MAP:
        return decode_map(&object->via.map);
    default:
        return decode_text(object);
    }
}

static int encode_text(msgpack_packer *packer, const char *text)
{
    return msgpack_pack_str_with_body(packer, text, strlen(text));
}

static bool encode_value(msgpack_packer *packer, json_t *value)
{
    const char *key;
    size_t index;
    json_t *item;
    bool done;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        done = msgpack_pack_map(packer, json_object_size(value)) == 0;
        json_object_foreach (value, key, item)
            done = done && encode_text(packer, key) == 0 && encode_value(packer, item);
        return done;
    case JSON_ARRAY:
        done = msgpack_pack_array(packer, json_array_size(value)) == 0;
        json_array_foreach (value, index, item)
            done = done && encode_value(packer, item);
        return done;
    case JSON_STRING:
        return encode_text(packer, json_string_value(value)) == 0;
    case JSON_INTEGER:
        return msgpack_pack_int64(packer, json_integer_value(value)) == 0;
    case JSON_REAL:
        return msgpack_pack_double(packer, json_real_value(value)) == 0;
    case JSON_TRUE:
        return msgpack_pack_true(packer) == 0;
    case JSON_FALSE:
        return msgpack_pack_false(packer) == 0;
    default:
        return msgpack_pack_nil(packer) == 0;
    }
}
/* NOLINTEND(misc-no-recursion) */

static const msgpack_object_bin *find_chunk(const msgpack_object_map *map)
{
    const msgpack_object key = {MSGPACK_OBJECT_STR, .via.str = {strlen(CHUNK_KEY), CHUNK_KEY}};
    bool found = map->size == 1 && map->ptr->val.type == MSGPACK_OBJECT_BIN &&
                 msgpack_object_equal(map->ptr->key, key);
    return found ? &map->ptr->val.via.bin : NULL;
}

int wire_decode(const uint8_t *bytes, size_t count, struct wire_message *message,
                struct error *error)
{
    *message = (struct wire_message){0};
    AUTO(msgpack_unpacked_destroy) msgpack_unpacked unpacked = {0};
    if (msgpack_unpack_next(&unpacked, (const char *)bytes, count, NULL) != MSGPACK_UNPACK_SUCCESS)
        return error_set(error, -EBADMSG, "the message is not valid msgpack");
    const msgpack_object_bin *chunk = find_chunk(&unpacked.data.via.map);
    if (chunk) {
        *message = (struct wire_message){(const uint8_t *)chunk->ptr, chunk->size};
        return 0;
    }
    message->map = decode_value(&unpacked.data);
    if (!message->map)
        return error_set(error, -EBADMSG,
                         "the message has a repeated key, a key or value that is not UTF-8 text "
                         "(pack text as str, without NUL), or a number out of range");
    return 0;
}

int wire_encode(msgpack_sbuffer *out, json_t *map)
{
    msgpack_packer packer = {out, msgpack_sbuffer_write};
    return map && encode_value(&packer, map) ? 0 : -ENOMEM;
}

int wire_encode_chunk(msgpack_sbuffer *out, const void *bytes, size_t count)
{
    msgpack_packer packer = {out, msgpack_sbuffer_write};
    if (msgpack_pack_map(&packer, 1) || encode_text(&packer, CHUNK_KEY) ||
        msgpack_pack_bin_with_body(&packer, bytes, count))
        return -ENOMEM;
    return 0;
}

json_t *wire_text(const char *text)
{
    AUTO_FREE char *repaired = text_repair(text, strlen(text));
    return json_string(repaired);
}

json_t *wire_failure(int code, const char *message)
{
    return json_pack("{sb so ss}", "ok", false, "error", wire_text(message), "code",
                     strerrorname_np(-code) ?: "EIO");
}

int wire_check_reply(const json_t *reply, struct error *error)
{
    if (json_is_true(json_object_get(reply, "ok")))
        return 0;
    const char *name = json_string_value(json_object_get(reply, "code")) ?: "";
    int code = MAX_ERRNO;
    while (code && strcmp(strerrorname_np(code) ?: "?", name) != 0)
        code--;
    return error_set(error, code ? -code : -EPROTO, "%s",
                     json_string_value(json_object_get(reply, "error"))
                         ?: "the daemon's reply is neither a success nor a failure");
}

void wire_send(int fd, json_t *map)
{
    AUTO(msgpack_sbuffer_destroy) msgpack_sbuffer out = {0};
    if (wire_encode(&out, map) == 0)
        send(fd, out.data, out.size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void wire_send_failure(int fd, int code, const char *message)
{
    json_auto_t *reply = wire_failure(code, message);
    wire_send(fd, reply);
}
