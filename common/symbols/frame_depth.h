/* What a module's code says about a frame whose frame pointer is not known, as that of a blocked
 * thread is not. Addresses are the ELF file's. The module's rows must be loaded. Any thread. */
#pragma once

#include "common/symbols/module.h"

enum frame_depth_certainty {
    DEPTH_UNKNOWN, /* the frame varies in size, or the code cannot be followed */
    DEPTH_LIKELY,  /* no known path leads here; it is the depth of the function's other calls */
    DEPTH_CERTAIN,
};

struct frame_depth {
    enum frame_depth_certainty certainty;
    uint32_t bytes; /* from sp up to where the frame pointer points */
};

/* Before the instruction that holds `address`. Follows the whole function, so keep the result. */
struct frame_depth frame_depth_at(const struct module *module, uint64_t address);

/* Whether a call ends just before `return_address`. Unless `callee` is 0, it must be a direct call
 * of the function that holds that address. */
bool frame_depth_follows_call(const struct module *module, uint64_t return_address,
                              uint64_t callee);
