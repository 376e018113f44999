/* Clocks in nanoseconds. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define SECONDS_PER_DAY 86400
#define NS_PER_DAY (SECONDS_PER_DAY * NS_PER_S)

static inline uint64_t clock_from_timespec(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

/* 0 if the clock cannot be read, as with the CPU clock of a process that is gone. */
static inline uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : clock_from_timespec(now);
}

static inline uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

static inline struct timespec clock_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

/* What the local clock read then. */
static inline struct tm clock_local(uint64_t unix_ns)
{
    struct tm local = {0};
    localtime_r(&(time_t){(time_t)(unix_ns / NS_PER_S)}, &local);
    return local;
}

static inline struct timeval clock_timeval(uint64_t ns)
{
    return (struct timeval){(time_t)(ns / NS_PER_S), (suseconds_t)(ns % NS_PER_S / NS_PER_US)};
}
