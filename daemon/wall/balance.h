/* Makes each thread's time in a wall recording add up to its life in the window. */
#pragma once

#include "daemon/recording/books.h"

/* For a copy that has its ledger and its registry. What a thread lacks becomes a wait under
 * `unsampled_frame`, in a frame that names the reason. 0 or -ENOMEM. */
int balance_threads(const struct books *books, struct profile *copy, uint32_t unsampled_frame);
