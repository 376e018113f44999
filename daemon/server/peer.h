/* Who is at the other end of a connection, and whether they may stay. */
#pragma once

#include "daemon/server/listener.h"
#include "daemon/target/access.h"

/* Fails, with a message for the peer, if it is outside the audience or is confined in a way that
 * the daemon would let it escape. */
int peer_admit(int fd, const struct audience *audience, struct credentials *who,
               struct error *error);
