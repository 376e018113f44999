/* What the running kernel is like. Thread-safe. */
#pragma once

#include "common/base/clock.h"

#define KERNEL_TICK_MAX_NS (10 * NS_PER_MS) /* at 100 Hz */
#define KERNEL_TASK_WORK "CONFIG_POSIX_CPU_TIMERS_TASK_WORK"

unsigned kernel_tick_hz(void);

/* Whether KERNEL_TASK_WORK is set: 1, 0, or -1 if the configuration cannot be read. */
int kernel_timers_use_task_work(void);

/* Reads kernel.perf_event_paranoid. Fails on a kernel without perf events. */
int kernel_perf_paranoid(int *level);
