/* Fields of a reply. One that is missing, or of another type, reads as empty or zero. */
#pragma once

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

struct reply_label {
    char text[96];
};

static inline const char *reply_text(const json_t *map, const char *key)
{
    return json_string_value(json_object_get(map, key)) ?: "";
}

static inline uint64_t reply_number(const json_t *map, const char *key)
{
    return json_integer_value(json_object_get(map, key));
}

/* "redis-server (pid 1234)" */
static inline struct reply_label reply_label(const json_t *target)
{
    struct reply_label label;
    snprintf(label.text, sizeof label.text, "%s (pid %" PRIu64 ")", reply_text(target, "name"),
             reply_number(target, "pid"));
    return label;
}
