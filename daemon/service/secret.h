/* A token or password, kept in a file of its own. No message ever quotes it. */
#pragma once

#include "common/base/error.h"

#define SECRET_MAX_BYTES 4096

struct secret {
    char text[SECRET_MAX_BYTES + 1];
};

/* One line of printable ASCII, without the blank space or byte-order mark around it. Refuses a
 * file that every user may read or write. */
int secret_read(struct secret *secret, const char *path, struct error *error);
