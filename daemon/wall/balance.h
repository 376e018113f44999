/* Makes each thread's time in a wall recording add up to its life in the window. */
#pragma once

#include "daemon/recording/books.h"

#define BALANCE_UNSEEN "between looks"

/* The frame that stands where a stack is missing. PROFILE_NONE when memory is short. */
uint32_t balance_reason_frame(struct profile *profile, const char *reason);

/* For a copy that has its ledger and its registry. What a thread lacks becomes a wait under
 * `unsampled_frame`, in a frame that names the reason. 0 or -ENOMEM. */
int balance_threads(const struct books *books, struct profile *copy, uint32_t unsampled_frame);
