/* Whether profd may use BPF, and whether a user may have what only BPF gives. */
#pragma once

#include "common/protocol/sampling.h"
#include "daemon/target/access.h"

/* Cheap. 0, or a negative errno with what is missing and the remedy. */
int rights_check_daemon(struct error *error);

/* profd's own user and root have what profd has. Anyone else gets kernel frames and whole machines
 * or cgroups as far as kernel.perf_event_paranoid would give them to that user's own perf. */
int rights_check_user(const struct credentials *who, const struct sampling *sampling, bool scoped,
                      struct error *error);
