/* A client's request, checked and turned into plain data. The bytes are untrusted. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "common/protocol/sampling.h"
#include "common/protocol/scope.h"

#define REQUEST_DEFAULT_INTERVAL_MS 1000
#define REQUEST_MIN_INTERVAL_MS 100
#define REQUEST_MAX_INTERVAL_MS 86400000

enum request_command {
    REQUEST_ATTACH,
    REQUEST_START,
    REQUEST_STOP,
    REQUEST_DETACH,
    REQUEST_RESET,
    REQUEST_STATUS,
    REQUEST_LIST,
    REQUEST_DUMP,
    REQUEST_SUBSCRIBE,
    REQUEST_HISTORY,
    REQUEST_STACKS,
    REQUEST_MARK,
    REQUEST_SHUTDOWN,
};

/* What was left out is zero. */
struct request {
    enum request_command command;
    pid_t pid;
    bool all, paused;
    const char *recording, *service, *name;
    uint32_t interval_ms;
    struct sampling_choices sampling;
    struct scope_choices scope_choices;
    struct scope scope; /* of an attach */
    json_t *map;        /* owns the text */
};

/* The bytes are one message that wire_scan has accepted. Deinitialize also after a failure. */
int request_parse(struct request *request, const uint8_t *bytes, size_t count, struct error *error);
void request_deinit(struct request *request);

static inline bool request_wants_snapshot(const struct request *request)
{
    return request->command == REQUEST_DUMP || request->command == REQUEST_SUBSCRIBE ||
           request->command == REQUEST_STACKS;
}
