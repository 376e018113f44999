#include "common/profile/limits.h"

#include <errno.h>

#include "common/base/cleanup.h"

int limits_refuse_rows(const char *what, struct error *error)
{
    return error_set(error, -EFBIG, "it has more than %u %s, which is the limit", LIMIT_ROWS, what);
}

int limits_refuse_weight(struct error *error)
{
    return error_set(error, -EFBIG, "its values add up to more than 2^61, which is the limit");
}

int limits_check_frames(const struct profile *profile, struct error *error)
{
    const struct profile_frame *frames = profile->frames.items;
    AUTO_FREE uint16_t *depths = calloc(profile->frames.count + 1, sizeof *depths);
    if (!depths)
        return -ENOMEM;
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        unsigned depth = 0;
        uint32_t frame = i;
        for (; frame != PROFILE_NONE && !depths[frame] && depth <= LIMIT_INLINE_DEPTH; depth++)
            frame = frames[frame].inlined_into;
        depth += frame == PROFILE_NONE ? 0 : depths[frame];
        if (depth > LIMIT_INLINE_DEPTH)
            return error_set(error, -EFBIG,
                             "a frame is inlined more than %d deep, which is the limit",
                             LIMIT_INLINE_DEPTH);
        for (frame = i; frame != PROFILE_NONE && !depths[frame]; frame = frames[frame].inlined_into)
            depths[frame] = (uint16_t)depth--;
    }
    uint64_t calls = 0;
    ARRAY_EACH (node, &profile->nodes)
        calls += depths[node->frame];
    return calls > LIMIT_ROWS ? limits_refuse_rows("nodes", error) : 0;
}
