/* Older system calls that only some architectures have. */
#pragma once

#include <stdbool.h>
#include <sys/syscall.h>

static inline bool calls_resumes(long number)
{
    return number == SYS_poll || number == SYS_select || number == SYS_pause;
}

static inline bool calls_restarts_timeout(long number)
{
    return number == SYS_epoll_wait;
}
