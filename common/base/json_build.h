/* Building JSON values, where NULL stands for lack of memory and is checked once, at the end.
 * Each takes both references, and returns the first or NULL. */
#pragma once

#include <jansson.h>

static inline json_t *json_unless_failed(json_t *value, int result)
{
    if (result == 0)
        return value;
    json_decref(value);
    return NULL;
}

/* Adds the members of `more`. */
static inline json_t *json_join(json_t *object, json_t *more)
{
    return json_unless_failed(object, json_object_update_new(object, more));
}

static inline json_t *json_push(json_t *array, json_t *item)
{
    return json_unless_failed(array, json_array_append_new(array, item));
}
