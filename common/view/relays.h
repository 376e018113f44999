/* Functions that tell a reader little, and that short reports leave out. */
#pragma once

#include "common/profile/call_tree.h"

/* Whether it is the name of a function in the standard library of C++ or Rust. */
bool relays_is_standard(const char *name);

/* For each function, whether it only passes its time on to one callee, as _start does. One that
 * has the standard library do its work is no relay: it is what the reader can change. To be freed;
 * NULL when memory is short. */
bool *relays_find(const struct call_tree *tree);
