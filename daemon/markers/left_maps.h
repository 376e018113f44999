/* The mappings that a process has copied to its seat, for when it was gone before profd could look.
 *
 * They are only its word. It had profd's rights when it took the seat, but may have given them up
 * and then rewritten the list. So a file is opened only if the process could read it in any case,
 * or has it from a relative in the roster. Of any other, only the path is kept. */
#pragma once

#include "daemon/markers/abi.h"
#include "daemon/recording/roster.h"

/* `seat` is one of the hall's, or NULL for no mappings. NULL when memory is short. */
struct address_space *left_maps_read(const struct roster *roster,
                                     const struct profd_abi_seat *seat);
