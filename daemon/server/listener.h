/* The listening socket. A lock file beside it decides between daemons that start at once, and
 * tells a stale socket from a live one. */
#pragma once

#include <sys/types.h>

#include "common/protocol/endpoint.h"

/* Who may connect, besides the daemon's own user and root. */
struct audience {
    bool everyone, has_group;
    gid_t group;
};

struct listener {
    struct endpoint endpoint;
    char lock_path[sizeof(struct sockaddr_un) + sizeof ".lock"];
    int fd, lock; /* the socket does not block */
    ino_t inode;
    bool inherited; /* from systemd, whose file it stays */
};

/* -EADDRINUSE if another daemon has the socket. Call it before other threads exist, since it
 * changes the umask for a moment. Close it also after a failure. */
int listener_open(struct listener *listener, const struct endpoint *endpoint,
                  const struct audience *audience, struct error *error);

/* The same for a socket that listens already, which it takes. */
int listener_inherit(struct listener *listener, int fd, struct error *error);

/* Whether the path still leads to this socket. */
bool listener_is_reachable(const struct listener *listener);

/* Removes the socket and the lock. */
void listener_close(struct listener *listener);
