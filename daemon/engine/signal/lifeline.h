/* Lets agents see that the daemon has died. Each has a robust futex word that holds the collector
 * thread's id, which the kernel clears when that thread ends, however it does.
 *
 * The list that the kernel walks must be out of any target's reach. So a word is the first of a
 * shared page, and its list entry lies in a private page just below. This replaces the calling
 * thread's robust list, so that thread must not use robust mutexes. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/abi/pages.h"

#define LIFELINE_ENTRY_BYTES PAGE_MAX_BYTES

/* -EMLINK when the kernel would not reach any more. */
int lifeline_hold(_Atomic uint32_t *word);
void lifeline_drop(_Atomic uint32_t *word);
