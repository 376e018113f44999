/* What the workloads share. A workload checks its own results, and talks to its test in lines:
 *
 *   it prints "ready" once it is set up;
 *   each newline on stdin tells it to take its next step, if it has steps;
 *   end of file on stdin tells it to finish: it prints "ok" and exits with 0.
 *
 * A failed check prints "FAIL: ..." and exits with 1 at once. Lines of the form "NAME=NUMBER"
 * report what it measured. All of it is inline, so that any compiler and libc can build it. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/abi/arch.h"

#define MILLISECOND_NS 1000000LL
#define SECOND_NS 1000000000LL

/* A function that keeps its own name and frame. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

/* After a call, keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : workload_fail(__FILE__, __LINE__, #condition, errno))

__attribute__((noreturn)) static inline void workload_fail(const char *file, int line,
                                                           const char *condition, int error)
{
    dprintf(STDOUT_FILENO, "FAIL: %s:%d: %s (errno: %s)\n", file, line, condition, strerror(error));
    _exit(1);
}

static inline void say(const char *line)
{
    dprintf(STDOUT_FILENO, "%s\n", line);
}

static inline void report(const char *name, long long value)
{
    dprintf(STDOUT_FILENO, "%s=%lld\n", name, value);
}

/* Blocks until the next step is asked for. False when it is time to finish. */
static inline bool await_step(void)
{
    char byte;
    ssize_t count = read(STDIN_FILENO, &byte, 1);
    CHECK(count >= 0);
    return count > 0;
}

static inline void await_finish(void)
{
    while (await_step())
        continue;
}

/* Whether await_step would block. Any thread may ask. */
static inline bool undisturbed(void)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    return poll(&input, 1, 0) <= 0;
}

static inline int64_t now_ns(clockid_t clock)
{
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* Arithmetic in the caller's own frame, about a nanosecond a round. */
__attribute__((always_inline)) static inline uint64_t spin(uint64_t rounds)
{
    uint64_t value = 1;
    for (uint64_t i = 0; i < rounds; i++) {
        value = value * 6364136223846793005ULL + i;
        __asm__ volatile("" : "+r"(value));
    }
    return value;
}

/* Spins until this thread has used `cpu_ns` more. Reading a thread's CPU clock lets the scheduler
 * switch between ticks, which hides time from tick-driven timers, so this reads it rarely. */
__attribute__((always_inline)) static inline void burn(int64_t cpu_ns)
{
    int64_t end_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
    double done = 0;
    for (int64_t left_ns = cpu_ns; left_ns > 0;
         left_ns = end_ns - now_ns(CLOCK_THREAD_CPUTIME_ID)) {
        /* Half of what is left, at the pace so far. */
        double rounds = done * (double)left_ns / (double)(cpu_ns - left_ns + 1) / 2 + 20000;
        spin((uint64_t)rounds);
        done += rounds;
    }
}

/* Spins until there is a next step, or it is time to finish. */
__attribute__((always_inline)) static inline void spin_while_undisturbed(void)
{
    while (undisturbed())
        spin(1000000);
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static inline void join_thread(pthread_t thread)
{
    CHECK(pthread_join(thread, NULL) == 0);
}

static inline void name_thread(const char *name)
{
    CHECK(pthread_setname_np(pthread_self(), name) == 0);
}

static inline long number_argument(int argc, char **argv, int index, long fallback)
{
    return index < argc ? strtol(argv[index], NULL, 10) : fallback;
}

/* Whether the first argument is `mode`. */
static inline bool in_mode(char **argv, const char *mode)
{
    return argv[1] && strcmp(argv[1], mode) == 0;
}

/* `how` is SIG_BLOCK or SIG_UNBLOCK. */
static inline void mask_all_signals(int how)
{
    sigset_t set;
    sigfillset(&set);
    CHECK(pthread_sigmask(how, &set, NULL) == 0);
}

static inline void expect_success(pid_t child)
{
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(status == 0);
}

static inline int succeed(void)
{
    say("ok");
    return 0;
}
