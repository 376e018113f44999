/* Tells whether a session's rings can be left as they are for a while longer. */
#pragma once

#include "daemon/engine/signal/session.h"

/* If so, it has set the process's `undrained_ns`. */
bool glance_at_session(struct session *session, uint64_t now_ns);

/* watch.c */
bool watch_is_due(const struct session *session, uint64_t now_ns);
