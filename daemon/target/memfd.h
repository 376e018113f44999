/* Opens a memfd that a target has made. */
#pragma once

#include <stdint.h>

/* A descriptor for what is number `shown` in the process or thread `dir`, provided that is an
 * ordinary memfd of that name and size. It is sealed, since a file that shrank would give profd
 * SIGBUS. */
int memfd_borrow(int dir, int shown, const char *name, uint64_t bytes);
