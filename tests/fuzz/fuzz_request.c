/* A client's bytes: the scanner, the decoder and the request parser, and the reply to a failure. */
#include <assert.h>

#include "common/base/cleanup.h"
#include "common/protocol/wire.h"
#include "daemon/server/request.h"

static int scan(struct wire_scanner *scanner, const uint8_t *bytes, size_t count)
{
    return wire_scan(scanner, bytes, count, WIRE_MAX_REQUEST_BYTES, NULL);
}

/* However the bytes are split up on their way, the verdict is the same. */
static void check_trickle(const uint8_t *bytes, size_t count, int verdict, size_t length)
{
    struct wire_scanner scanner = {0};
    int result = 0;
    for (size_t arrived = 0; arrived <= count && result == 0; arrived++)
        result = scan(&scanner, bytes, arrived);
    assert(result == verdict && (result <= 0 || scanner.offset == length));
}

static void check_length_with_msgpack(const uint8_t *bytes, size_t count, size_t length)
{
    AUTO(msgpack_unpacked_destroy) msgpack_unpacked unpacked = {0};
    size_t used = 0;
    int result = msgpack_unpack_next(&unpacked, (const char *)bytes, count, &used);
    assert(result == MSGPACK_UNPACK_SUCCESS ? used == length
                                            : result == MSGPACK_UNPACK_PARSE_ERROR);
}

static void check_request(const uint8_t *bytes, size_t length)
{
    AUTO(request_deinit) struct request request;
    struct error error = {""};
    int result = request_parse(&request, bytes, length, &error);
    if (result < 0) {
        json_auto_t *reply = wire_failure(result, error.message);
        int reported = wire_check_reply(reply, NULL);
        assert(*error.message && reported == result);
        return;
    }
    struct sampling sampling = sampling_resolve(SAMPLING_DEFAULTS, &request.sampling);
    assert(request.command <= REQUEST_SHUTDOWN && request.pid >= 0);
    assert(sampling.rate_hz >= 1 && sampling.rate_hz <= SAMPLING_MAX_HZ);
    assert(sampling.engine <= ENGINE_BPF && sampling.signal <= SIGNAL_URG);
    assert(strlen(request.sampling.title ?: "") <= SAMPLING_MAX_TITLE_BYTES);
    assert(request.command != REQUEST_SUBSCRIBE || request.interval_ms >= REQUEST_MIN_INTERVAL_MS);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    struct wire_scanner scanner = {0};
    int verdict = scan(&scanner, bytes, count);
    check_trickle(bytes, count, verdict, scanner.offset);
    assert(verdict != 0 || count < WIRE_MAX_REQUEST_BYTES);
    if (verdict > 0) {
        check_length_with_msgpack(bytes, count, scanner.offset);
        check_request(bytes, scanner.offset);
    }
    return 0;
}
