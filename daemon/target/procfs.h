/* Reads /proc. A `dir` is a descriptor of /proc/PID or of one of its threads, so a reused pid is
 * never mistaken for the process. Functions return 0 or a negative errno: -ESRCH once it is gone.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#include "common/base/array.h"

#define PROCFS_NAME_BYTES 16

struct procfs_text {
    char *items; /* NUL-terminated */
    size_t count, capacity;
};

typedef ARRAY(pid_t) pid_list;

struct procfs_stat {
    char name[PROCFS_NAME_BYTES];
    char state;
    pid_t parent;
    bool kernel_thread, exiting, forked_only; /* the last: it has not called exec */
    uint32_t threads;
    uint64_t user_ns;
    uint64_t stack_start, heap_start;              /* 0 unless the caller may trace it */
    uint64_t cpu_ns, reaped_children_ns, start_ns; /* at the resolution of USER_HZ */
};

/* A leader that has exited shows as a zombie while its other threads live on. */
static inline bool procfs_is_zombie(const struct procfs_stat *process)
{
    return process->state == 'Z' && process->threads <= 1;
}

struct procfs_status {
    char state;
    pid_t tgid, parent, tracer;
    pid_t inner_pid; /* in its own PID namespace */
    uid_t uids[4];   /* real, effective, saved, file system */
    gid_t gids[4];
    uint64_t permitted, effective;                 /* capabilities */
    uint64_t pending, blocked, ignored, caught;    /* signal N is bit N - 1 */
    uint64_t queued_signals, queued_signals_limit; /* of its user */
    uint32_t seccomp, seccomp_filters;
    uint64_t locked_bytes;
    uint64_t voluntary_switches;
};

/* What a thread is doing. */
struct procfs_syscall {
    bool running;
    long number; /* if not running: the call that it is blocked in, or -1 */
    uint64_t arguments[6];
    uint64_t sp, pc;
};

/* Over a thread's life. */
struct procfs_schedstat {
    uint64_t cpu_ns, delay_ns; /* the latter in run queues, up to its last arrival on a CPU */
    uint64_t arrivals;
};

/* When a call of this thread's last failed for want of a descriptor (CLOCK_MONOTONIC), or 0. */
uint64_t procfs_descriptors_ran_out(void);

/* Each returns a descriptor. */
int procfs_open(pid_t pid);
int procfs_open_thread(int dir, pid_t tid);
int procfs_open_thread_file(int dir, pid_t tid, const char *name);

/* Reads a whole file into `text`, which is reused; release it with procfs_text_deinit. */
int procfs_read(int dir, const char *name, struct procfs_text *text);
void procfs_text_deinit(struct procfs_text *text);

int procfs_stat(int dir, struct procfs_stat *stat);
int procfs_status(int dir, struct procfs_status *status);
int procfs_syscall(int dir, struct procfs_syscall *call);
int procfs_thread_cpu(int dir, pid_t tid, uint64_t *cpu_ns);
int procfs_thread_stat(int dir, pid_t tid, struct procfs_stat *stat);

/* Each reads a thread's open file of that name, as often as wanted. */
int procfs_reread_schedstat(int fd, struct procfs_schedstat *stat);
int procfs_reread_syscall(int fd, struct procfs_syscall *call);

/* Each is 0 if it cannot be read. */
size_t procfs_thread_count(int dir);
uint64_t procfs_rss_bytes(int dir);

/* Each replaces the list's contents. */
int procfs_threads(int dir, pid_list *tids);
int procfs_processes(pid_list *pids);
int procfs_children(int dir, pid_list *pids);

/* The arguments, joined by spaces and cut to fit. */
void procfs_command(int dir, char *command, size_t bytes);

/* The pid or tid that the kernel gave out last, in the caller's PID namespace. */
pid_t procfs_last_pid(void);

/* The value of an entry of the auxiliary vector, or 0. */
uint64_t procfs_auxv(int dir, uint64_t type);

/* Reads all of `count` bytes from a process's open `mem` file. */
static inline bool procfs_peek(int memory, uint64_t address, void *bytes, size_t count)
{
    return pread(memory, bytes, count, (off_t)address) == (ssize_t)count;
}

static inline uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}
