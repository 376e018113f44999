/* What the running kernel is like. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <sys/utsname.h>

#include "common/base/clock.h"

#define KERNEL_TICK_MAX_NS (10 * NS_PER_MS) /* at 100 Hz */
#define KERNEL_TASK_WORK "CONFIG_POSIX_CPU_TIMERS_TASK_WORK"
#define KERNEL_RELEASE(major, minor, patch) ((major) << 24 | (minor) << 16 | (patch))
#define KERNEL_BPF_HANG "this kernel can hang the machine when a BPF program copies a stack"
#define KERNEL_BPF_HANG_REMEDY "update it to 6.1.36 or a later 6.1, or to 6.3.10 or later"

/* The upstream release that a kernel is built from, as a KERNEL_RELEASE. */
unsigned long kernel_release_of(const struct utsname *system);
unsigned long kernel_release(void);

unsigned kernel_tick_hz(void);

/* Whether KERNEL_TASK_WORK is known to be set. */
bool kernel_timers_use_task_work(void);

/* With CONFIG_HARDENED_USERCOPY, as in distributions, bpf_probe_read_user takes a lock there that
 * the interrupted code may hold. */
bool kernel_hangs_in_bpf(unsigned long release);

/* Reads kernel.perf_event_paranoid. Fails on a kernel without perf events. */
int kernel_perf_paranoid(int *level);
