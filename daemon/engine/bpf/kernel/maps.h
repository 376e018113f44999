/* The programs' settings and state. */
#pragma once

#include "daemon/engine/bpf/events.h"
#include "daemon/engine/bpf/kernel/types.h"

#define MAP(name, map_type, key_type, value_type, entries)                                         \
    struct {                                                                                       \
        __uint(type, map_type);                                                                    \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
        __uint(max_entries, entries);                                                              \
    } name SEC(".maps")

/* Fixed before loading, so the verifier drops the code that they rule out. */
const volatile struct settings settings SEC(".rodata.settings");

/* libbpf searches all of the kernel's types for each one that the programs use, even in code that
 * the settings rule out, and that is half of the time that loading takes. So they are also built
 * without what settings_are_plain leaves out. */
#ifdef PLAIN
#define UNLESS_PLAIN(condition) false
#else
#define UNLESS_PLAIN(condition) (condition)
#endif

struct counters counters;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* Pids. The daemon removes one when it has seen the process end. */
MAP(members, BPF_MAP_TYPE_HASH, int32_t, uint8_t, MEMBERS_MAX);
MAP(cgroup_id, BPF_MAP_TYPE_ARRAY, uint32_t, uint64_t, 1);

/* Threads on their way out, by the address of their task: they lose their ids before they stop. */
MAP(exiting, BPF_MAP_TYPE_HASH, uint64_t, struct thread_id, 8192);
MAP(losses, BPF_MAP_TYPE_HASH, struct thread_id, uint32_t, LOSSES_MAX);

/* The thread that each CPU last copied, and when it may be copied again. */
struct respite {
    uint64_t task, until_ns;
};
MAP(respites, BPF_MAP_TYPE_PERCPU_ARRAY, uint32_t, struct respite, 1);

/* Not used by the programs: libbpf keeps the perf events here. */
MAP(clocks, BPF_MAP_TYPE_PERF_EVENT_ARRAY, int32_t, int32_t, 0);
