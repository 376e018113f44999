#include "daemon/server/request.h"

#include <errno.h>
#include <string.h>

#include "common/base/array.h"
#include "common/protocol/mark.h"
#include "common/protocol/wire.h"

static const char *const command_names[] = {
    [REQUEST_ATTACH] = "attach",       [REQUEST_START] = "start",
    [REQUEST_STOP] = "stop",           [REQUEST_DETACH] = "detach",
    [REQUEST_RESET] = "reset",         [REQUEST_STATUS] = "status",
    [REQUEST_LIST] = "list",           [REQUEST_DUMP] = "dump",
    [REQUEST_SUBSCRIBE] = "subscribe", [REQUEST_HISTORY] = "history",
    [REQUEST_STACKS] = "stacks",       [REQUEST_MARK] = "mark",
    [REQUEST_SHUTDOWN] = "shutdown",   NULL,
};

/* Sets of commands. */
#define ONLY(command) (1U << REQUEST_##command)
#define SAMPLERS (ONLY(ATTACH) | ONLY(START))
#define CONTROLS (ONLY(START) | ONLY(STOP) | ONLY(DETACH) | ONLY(RESET) | ONLY(MARK))
#define READERS (ONLY(DUMP) | ONLY(SUBSCRIBE))

/* 0 turns off what an attach has turned on. */
static int parse_heap(const char *text, void *field, struct error *error)
{
    struct sampling_choices *choices = field;
    choices->no_heap = strcmp(text, "0") == 0;
    return choices->no_heap ? 0 : sampling_parse_heap(text, &choices->heap_interval_bytes, error);
}

static int parse_interval(const char *text, void *field, struct error *error)
{
    return options_number(text, REQUEST_MIN_INTERVAL_MS, REQUEST_MAX_INTERVAL_MS, field, error);
}

#define AT(name) offsetof(struct request, name)

/* Values pass through the parsers of the command line, so both have the same bounds. */
static const struct field {
    const char *key;
    unsigned commands;
    json_type type; /* JSON_TRUE for either truth value */
    option_parser *parse;
    size_t offset;
} fields[] = {
    {"pid", ~(ONLY(SHUTDOWN) | ONLY(HISTORY)), JSON_INTEGER, option_pid, AT(pid)},
    {"all", CONTROLS, JSON_TRUE, option_flag, AT(all)},
    {"paused", ONLY(ATTACH), JSON_TRUE, option_flag, AT(paused)},
    {"cgroup", ONLY(ATTACH), JSON_STRING, option_text, AT(scope_choices.cgroup)},
    {"unit", ONLY(ATTACH), JSON_STRING, option_text, AT(scope_choices.unit)},
    {"all", ONLY(ATTACH), JSON_TRUE, option_flag, AT(scope_choices.all)},
    {"recording", READERS, JSON_STRING, option_text, AT(recording)},
    {"service", ONLY(DUMP), JSON_STRING, option_text, AT(service)},
    {"name", ONLY(MARK), JSON_STRING, mark_parse_name, AT(name)},
    {"interval_ms", ONLY(SUBSCRIBE), JSON_INTEGER, parse_interval, AT(interval_ms)},
    {"engine", SAMPLERS, JSON_STRING, sampling_parse_engine, AT(sampling.engine)},
    {"signal", SAMPLERS, JSON_STRING, sampling_parse_signal, AT(sampling.signal)},
    {"mode", SAMPLERS, JSON_STRING, sampling_parse_mode, AT(sampling.mode)},
    {"rate", SAMPLERS, JSON_INTEGER, sampling_parse_rate, AT(sampling.rate_hz)},
    {"children", SAMPLERS, JSON_TRUE, option_flag, AT(sampling.children)},
    {"kernel", SAMPLERS, JSON_TRUE, option_flag, AT(sampling.kernel)},
    {"heap", SAMPLERS, JSON_INTEGER, parse_heap, AT(sampling)},
    {"title", SAMPLERS, JSON_STRING, sampling_parse_title, AT(sampling.title)},
};

static int parse_value(const struct field *field, const json_t *value, void *place,
                       struct error *error)
{
    char number[24];
    switch (field->type) {
    case JSON_STRING:
        if (!json_is_string(value))
            return error_set(error, -EINVAL, "expected text");
        return field->parse(json_string_value(value), place, error);
    case JSON_INTEGER:
        if (!json_is_integer(value))
            return error_set(error, -EINVAL, "expected a whole number");
        snprintf(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        return field->parse(number, place, error);
    default:
        if (!json_is_boolean(value))
            return error_set(error, -EINVAL, "expected true or false");
        return json_is_true(value) ? field->parse(NULL, place, error) : 0;
    }
}

static int parse_field(struct request *request, const char *key, const json_t *value,
                       struct error *error)
{
    for (const struct field *field = fields; field < fields + LENGTH(fields); field++) {
        if (strcmp(field->key, key) != 0 || !(field->commands >> request->command & 1))
            continue;
        if (!json_is_null(value) &&
            parse_value(field, value, (char *)request + field->offset, error) < 0)
            return error_set(error, -EINVAL, "bad \"%s\" in the request: %s", key, error->message);
        return 0;
    }
    return error_set(error, -EINVAL, "a \"%s\" request has no field \"%s\"",
                     command_names[request->command], key);
}

int request_parse(struct request *request, const uint8_t *bytes, size_t count, struct error *error)
{
    struct wire_message message;
    int result = wire_decode(bytes, count, &message, error);
    *request = (struct request){.map = message.map};
    if (result < 0)
        return result;
    const char *name = json_string_value(json_object_get(request->map, "command"));
    if (!name)
        return error_set(error, -EINVAL, "the request has no \"command\" that is text");
    int command = options_choice(name, command_names, error);
    if (command < 0)
        return error_set(error, -EINVAL, "unknown command: %s", error->message);
    request->command = command;

    const char *key;
    json_t *value;
    json_object_foreach (request->map, key, value) {
        if (strcmp(key, "command") != 0 && (result = parse_field(request, key, value, error)) < 0)
            return result;
    }
    request->sampling.no_children = json_is_false(json_object_get(request->map, "children"));
    if (command == REQUEST_SUBSCRIBE && !request->interval_ms)
        request->interval_ms = REQUEST_DEFAULT_INTERVAL_MS;
    if (command == REQUEST_ATTACH &&
        scope_resolve(&request->scope_choices, request->pid, &request->scope, error) < 0)
        return error_set(error, -EINVAL, "an \"attach\" request needs a \"pid\" or a scope: %s",
                         error->message);
    if (command == REQUEST_MARK && !request->name)
        return error_set(error, -EINVAL, "a \"mark\" request needs a \"name\"");
    if (request->all && request->pid)
        return error_set(error, -EINVAL, "a request has either \"pid\" or \"all\", not both");
    return 0;
}

void request_deinit(struct request *request)
{
    json_decref(request->map);
    *request = (struct request){0};
}
