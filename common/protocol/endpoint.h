/* Where the control socket is. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/base/error.h"

#define ENDPOINT_SYSTEM_DIRECTORY "/run/profd"

enum endpoint_kind {
    ENDPOINT_NAMED,   /* by --socket or $PROFD_SOCKET */
    ENDPOINT_PRIVATE, /* in a directory of this user's, which the daemon makes */
    ENDPOINT_SYSTEM,
};

struct endpoint {
    enum endpoint_kind kind;
    struct sockaddr_un address;
};

/* `named` or, if that is NULL, $PROFD_SOCKET; failing that, the usual place of kind `otherwise`.
 * Root has a private place only where it has a runtime directory. */
int endpoint_find(const char *named, enum endpoint_kind otherwise, struct endpoint *endpoint,
                  struct error *error);

/* Returns a blocking socket. -EAGAIN if the listener's backlog stays full. */
int endpoint_connect(const struct endpoint *endpoint);

static inline const char *endpoint_path(const struct endpoint *endpoint)
{
    return endpoint->address.sun_path;
}
