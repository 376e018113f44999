/* What the BPF programs and the daemon share: the settings, and the records of the ring buffer.
 * Times are CLOCK_MONOTONIC, and ids are those of the daemon's PID namespace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/abi/arch.h"
#include "common/abi/other_stack.h"
#include ARCH_HEADER(daemon/engine/bpf/registers)

#define EVENT_NAME_BYTES 16
#define EVENT_COMMAND_BYTES 512
#define EVENT_KERNEL_FRAMES 127
#define EVENT_PAGE_BYTES 4096
#define EVENT_STACK_MAX_PAGES 64
#define MEMBERS_MAX 32768
#define LOSSES_MAX 4096

enum cover {
    COVER_LISTED, /* the processes in the map `members` */
    COVER_TREE,   /* those, and what they fork */
    COVER_CGROUP, /* those, as they come into a cgroup and leave it */
    COVER_ALL,
};

struct settings {
    uint32_t cover;
    uint32_t pid_namespace; /* its inode; 0 for the initial one */
    uint32_t ring_bytes;
    uint32_t kernel_stacks;
    uint32_t restricted; /* only what this user and group may trace gives its stacks */
    uint32_t uid, gid;
};

static inline bool settings_are_plain(const struct settings *settings)
{
    return !settings->pid_namespace && !settings->restricted && settings->cover != COVER_CGROUP;
}

struct counters {
    uint32_t lost_samples; /* the map `losses` has them by thread */
    uint32_t lost_unowned; /* but for these, for which it had no room */
    uint32_t lost_others;
    uint32_t left_out; /* processes for which `members` had no room */
    uint32_t skipped;  /* ticks let pass after a large copy */
};

enum event_kind {
    EVENT_SAMPLE,
    EVENT_FORK,   /* of the new process */
    EVENT_EXEC,   /* the new program is loaded */
    EVENT_EXIT,   /* of a thread, as it leaves its CPU for good */
    EVENT_JOINED, /* a process has been moved into the cgroup */
    EVENT_LEFT,
};

/* Of a sample: what there is to walk. */
enum sample_state {
    SAMPLE_WHOLE,
    SAMPLE_CAPPED,
    SAMPLE_IN_EXEC, /* the old program is gone, and the new one has not begun */
    SAMPLE_IN_EXIT,
    SAMPLE_KERNEL_ONLY, /* a kernel thread, or a worker that the kernel runs in a process */
    SAMPLE_DENIED,
    SAMPLE_32_BIT,
};

/* Of an exit: what is left of the process. */
enum exit_state {
    EXIT_OTHERS_LIVE,
    EXIT_OTHERS_EXITING,
    EXIT_LAST,
};

struct event {
    uint64_t time_ns;
    uint64_t cpu_ns; /* over the thread's life, as of its last tick or context switch */
    int32_t pid, tid;
    uint16_t kind, state;
    uint32_t lost_samples; /* the counter, when this was written */
    char name[EVENT_NAME_BYTES];
    uint64_t start_ns; /* the thread's birth */
};

/* EVENT_FORK and EVENT_JOINED. */
struct event_arrival {
    struct event event;
    int32_t parent_pid;
    uint32_t unused;
};

struct event_exec {
    struct event event;
    uint64_t command_bytes;
    char command[EVENT_COMMAND_BYTES]; /* each argument ends in a NUL */
};

/* A record may be longer than its stack. */
struct event_sample {
    struct event event;
    struct saved_registers registers;
    uint64_t stack_address;
    uint32_t stack_bytes, kernel_count;
    struct other_stack other;
    uint64_t kernel[EVENT_KERNEL_FRAMES]; /* leaf first */
    unsigned char stack[];
};

/* A key of `losses`. */
struct thread_id {
    int32_t pid, tid;
};
