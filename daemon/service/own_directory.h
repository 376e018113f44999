/* A directory that one daemon has to itself. */
#pragma once

#include "common/base/error.h"

/* Makes it if need be, private to its owner, and returns a descriptor that holds its lock. `what`
 * it is for, such as "history", goes into messages. */
int own_directory_claim(const char *path, const char *what, struct error *error);
