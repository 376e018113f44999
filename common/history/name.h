/* The names of services, which are also those of their folders in a history. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define HISTORY_NAME_BYTES 101 /* with the NUL */
#define HISTORY_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
#define HISTORY_NAME_RULE "use up to 100 letters, digits, _ . and -, with no . or - first"

static inline bool history_name_is_valid(const char *name)
{
    size_t length = strspn(name, HISTORY_NAME_CHARACTERS);
    return length && length < HISTORY_NAME_BYTES && !name[length] && !strchr(".-", *name);
}
