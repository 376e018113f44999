/* The code that one process generates, and the files in which its runtime names it: a perf map
 * or a jitdump. They are kept open once found, so the names outlast the process and its container.
 * Only files that belong to the process's user are read. Thread-safe. */
#pragma once

#include "common/symbols/frame_naming.h"
#include "daemon/recording/jit_advice.h"

struct jit;

/* For the process in `dir`. NULL if it is gone, or memory is short. */
struct jit *jit_create(int dir, pid_t pid);
void jit_destroy(struct jit *jit);

/* Learns from the path of one of its executable mappings. */
void jit_observe(struct jit *jit, const char *path);
/* Looks for the files that it has not found yet. */
void jit_look(struct jit *jit);
/* Notes how far the files have grown, which dates their records. To be called before samples are
 * stored; it does nothing if `now_ns` is as at the last call. */
void jit_follow(struct jit *jit, uint64_t now_ns);

/* Slow. Names the frames of the profile's `module`, and notes how to get what they lack. 0 or
 * -ENOMEM. */
int jit_name(struct jit *jit, struct profile *profile, uint32_t module);
