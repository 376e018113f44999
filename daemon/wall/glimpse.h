/* One perf sample of a running thread: its registers and the top of its stack, with no stop and no
 * signal. The kernel takes it once the thread has run for a moment. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/abi/registers.h"
#include "common/unwind/walker.h"

struct glimpse;

/* NULL where perf events are not permitted, or there is no room for another. */
struct glimpse *glimpse_create(pid_t tid);
void glimpse_destroy(struct glimpse *glimpse);

/* Whether it has been taken. `stack` lasts as long as the glimpse. */
bool glimpse_read(const struct glimpse *glimpse, struct registers *registers,
                  struct walk_memory *stack);
