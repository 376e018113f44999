/* Messages of the control protocol: msgpack maps, one after another, with no other framing.
 *
 * In memory a message is a JSON object. Received bytes are untrusted: msgpack-c allocates by the
 * lengths that a message declares, so only what wire_scan has accepted may be decoded. */
#pragma once

#include <jansson.h>
#include <msgpack.h>

#include "common/base/error.h"

#define WIRE_MAX_DEPTH 8
#define WIRE_MAX_REQUEST_BYTES 4096
#define WIRE_MAX_REPLY_BYTES ((size_t)64 << 20)
#define WIRE_CHUNK_BYTES 65536

/* Zero it before each message. */
struct wire_scanner {
    size_t offset; /* of the next value; in the end, the length of the message */
    size_t depth;
    uint64_t remaining[WIRE_MAX_DEPTH]; /* values that each open container still lacks */
};

/* Either a piece of a snapshot, which points into the decoded bytes, or any other map. */
struct wire_message {
    const uint8_t *chunk;
    size_t chunk_bytes;
    json_t *map; /* the caller's to release */
};

/* Finds the end of the message that `bytes` begins with. Returns 1, a negative errno, or 0 if more
 * is needed: then call again with all the bytes, and it goes on where it was. */
int wire_scan(struct wire_scanner *scanner, const uint8_t *bytes, size_t count, size_t max_bytes,
              struct error *error);

int wire_decode(const uint8_t *bytes, size_t count, struct wire_message *message,
                struct error *error);

/* Each appends one message. 0 or -ENOMEM. */
int wire_encode(msgpack_sbuffer *out, json_t *map);
int wire_encode_chunk(msgpack_sbuffer *out, const void *bytes, size_t count);

/* A string value, in which bytes that are not UTF-8 have become U+FFFD. */
json_t *wire_text(const char *text);

/* The reply for a failure, and back. wire_check_reply returns 0 for any other reply. */
json_t *wire_failure(int code, const char *message);
int wire_check_reply(const json_t *reply, struct error *error);

/* Each sends a last, short message if the socket has room for it, and never waits. */
void wire_send(int fd, json_t *map);
void wire_send_failure(int fd, int code, const char *message);
