/* The name of a marker that is added from outside. */
#pragma once

#include "common/base/options.h"

#define MARK_MAX_NAME_BYTES 248

/* An option_parser for a `const char *`. */
int mark_parse_name(const char *text, void *field, struct error *error);
