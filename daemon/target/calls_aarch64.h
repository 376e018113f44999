/* aarch64 has none of the older system calls that calls_x86_64.h lists. */
#pragma once

#include <stdbool.h>

static inline bool calls_resumes(long number)
{
    (void)number;
    return false;
}

static inline bool calls_restarts_timeout(long number)
{
    (void)number;
    return false;
}
