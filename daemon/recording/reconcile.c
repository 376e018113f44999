/* Closes the ledger's books into a profile.
 *
 * A sample weighs a whole period and timers start at a random phase, so one thread's samples may
 * exceed its CPU time as well as fall short of it. Adding up each thread's shortfall would count
 * only one side. So the time without a stack is taken once, for the whole recording, and is then
 * shared out: first among definite claims, then among what is merely left over. */
#include <errno.h>

#include "common/base/cleanup.h"
#include "daemon/recording/books.h"

#define USE_BPF "Run profd with CAP_BPF and CAP_PERFMON (or as root) to sample it with BPF."

static const struct {
    const char *reason;
    const char *remedy; /* given when it is at least 5% of the time */
} LOSSES[LOSS_COUNT] = {
    [LOSS_NOT_ARMED] = {"before the thread was armed",
                        "Many threads ran for a while before profd could arm them: they were "
                        "short, or the machine was overloaded. " USE_BPF},
    [LOSS_SIGNAL_BLOCKED] = {"signal blocked",
                             "A thread kept blocking the sampling signal. " USE_BPF},
    [LOSS_SIGNAL_TAKEN] = {"signal taken over by the program",
                           "The program took over the sampling signal. " USE_BPF},
    [LOSS_TIMER_LIMIT] = {"limit on pending signals",
                          "Each sampled thread needs a timer. Raise the target's limit: prlimit "
                          "--pid PID --sigpending=10000"},
    [LOSS_MEMORY_LIMIT] = {"target's memory limit",
                           "The target could not map the agent's memory. Raise its limit on "
                           "address space or locked memory with prlimit."},
    [LOSS_DESCRIPTOR_LIMIT] = {"no free descriptor",
                               "The agent needs one descriptor for a moment. Raise the target's "
                               "limit: prlimit --pid PID --nofile=4096"},
    [LOSS_THREAD_LIMIT] = {"more threads than the agent serves",
                           "The agent serves 4096 threads at a time. " USE_BPF},
    [LOSS_SECCOMP] =
        {"seccomp filter",
         "A seccomp filter might kill the target for the agent's system calls. " USE_BPF},
    [LOSS_TRACED] = {"traced by another program",
                     "Another tracer held the target. Detach that first. " USE_BPF},
    [LOSS_DENIED] = {"no permission", "A process could not be traced, as after a set-uid program "
                                      "or a change of user. `profd doctor PID` says why."},
    [LOSS_UNSUPPORTED] = {"cannot run the agent"},
    [LOSS_32_BIT] = {"32-bit program"},
    [LOSS_RING_FULL] = {"ring full", "profd could not keep up. Lower --rate, or give it more CPU."},
    [LOSS_RING_DAMAGED] = {"ring damaged by the target"},
    [LOSS_SHORT_THREADS] = {"threads that ended before they were armed",
                            "Much of the time went to very short threads. " USE_BPF},
    [LOSS_SHORT_CHILDREN] = {"children that ended before they were armed",
                             "Much of the time went to very short processes. " USE_BPF},
    [LOSS_BETWEEN_SAMPLES] = {"since each thread's last sample"},
    [LOSS_NO_UNWIND_DATA] = {"no unwind data"},
    [LOSS_BAD_STACK] = {"unwind data leads off the stack"},
    [LOSS_UNKNOWN_CODE] = {"address in no known code"},
    [LOSS_CODE_REPLACED] = {"library replaced during the sample"},
    [LOSS_TOO_DEEP] = {"deeper than 16384 frames"},
    [LOSS_COPY_LIMIT] = {"stack larger than its copy"},
    [LOSS_ROWS_LATE] = {"unwind data not loaded in time"},
    [LOSS_MEMORY_CAP] = {"memory cap",
                         "Recordings reached the memory cap, so new stacks keep only their last "
                         "function. Use `profctl reset`, or raise --max-memory."},
};

const char *books_loss_reason(enum loss loss)
{
    return LOSSES[loss].reason;
}

struct closing {
    const struct books *books;
    struct profile *profile;
    ARRAY(struct books_claim) lines;
    int failure;
};

static uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* Takes up to `wanted` out of `*pool`. */
static uint64_t draw(uint64_t *pool, uint64_t wanted)
{
    uint64_t drawn = wanted < *pool ? wanted : *pool;
    *pool -= drawn;
    return drawn;
}

static void add_line(struct closing *closing, struct books_claim line)
{
    if ((line.time_ns || line.count) && ARRAY_PUSH(&closing->lines, line) < 0)
        closing->failure = -ENOMEM;
}

static void add_unseen(struct closing *closing, uint32_t process, const char *name, enum loss loss,
                       uint64_t time_ns)
{
    struct profile *profile = closing->profile;
    struct profile_thread thread = {process, 0, string_pool_intern(&profile->strings, name),
                                    time_ns};
    if (!time_ns)
        return;
    if (ARRAY_PUSH(&profile->threads, thread) < 0)
        closing->failure = -ENOMEM;
    else
        add_line(closing, (struct books_claim){profile->threads.count - 1, loss, 0, time_ns});
}

/* Lists the threads, so that their kernel times add up to the processes', and every line that
 * might explain a shortfall. `slack` has a place for each process, `gap` for each account. */
static void list_candidates(struct closing *closing, uint64_t *slack_ns, uint64_t *gap_ns)
{
    const struct books *books = closing->books;
    struct profile *profile = closing->profile;
    ARRAY_EACH (process, &books->processes) {
        slack_ns[profile->processes.count] = process->kernel_ns;
        profile->processes.items[profile->processes.count++] = (struct profile_process){
            process->pid, process->parent_pid, process->name, process->command};
    }
    ARRAY_EACH (account, &books->accounts) {
        uint32_t name =
            account->tid ? account->name : string_pool_intern(&profile->strings, "[other threads]");
        profile->threads.items[profile->threads.count++] =
            (struct profile_thread){account->process, account->tid, name,
                                    draw(&slack_ns[account->process], account->kernel_ns)};
    }
    /* A thread that has exited went on after its last reading, as its samples show. They come on
     * top of what it ran before it was armed. */
    ARRAY_EACH (claim, &books->claims)
        if (claim->loss == LOSS_NOT_ARMED && books->accounts.items[claim->account].exit_ns)
            gap_ns[claim->account] = claim->time_ns;
    for (size_t i = 0; i < books->accounts.count; i++) {
        struct profile_thread *thread = &profile->threads.items[i];
        uint64_t sampled_ns = books->accounts.items[i].sampled_ns;
        thread->kernel_ns +=
            draw(&slack_ns[thread->process], excess(sampled_ns + gap_ns[i], thread->kernel_ns));
        /* So little is only what it ran between its last sample and the last reading of its
         * process. */
        if (slack_ns[thread->process] < 3 * profile->recording.period_ns &&
            thread->kernel_ns > slack_ns[thread->process])
            thread->kernel_ns += draw(&slack_ns[thread->process], UINT64_MAX);
        gap_ns[i] = excess(thread->kernel_ns, sampled_ns);
    }
    ARRAY_EACH (claim, &books->claims) {
        struct books_claim line = *claim;
        if (line.loss < LOSS_FIRST_CUT)
            line.time_ns = draw(&gap_ns[line.account], line.time_ns);
        add_line(closing, line);
    }
    for (uint32_t i = 0; i < books->processes.count; i++) {
        const struct books_process *process = &books->processes.items[i];
        add_unseen(closing, i, "[exited threads]", LOSS_SHORT_THREADS, slack_ns[i]);
        add_unseen(closing, i, "[exited children]", LOSS_SHORT_CHILDREN,
                   excess(process->reaped_ns, process->known_reaped_ns));
    }
    for (uint32_t i = 0; i < books->accounts.count; i++)
        add_line(closing, (struct books_claim){i, LOSS_BETWEEN_SAMPLES, 0, gap_ns[i]});
}

/* Scales the lines of some reasons down, so that together they take no more than the pool has. */
static void share_out(struct closing *closing, uint64_t *pool_ns, enum loss first, enum loss last)
{
    uint64_t wanted_ns = 0;
    ARRAY_EACH (line, &closing->lines)
        wanted_ns += line->loss >= first && line->loss <= last ? line->time_ns : 0;
    uint64_t granted_ns = draw(pool_ns, wanted_ns);
    ARRAY_EACH (line, &closing->lines) {
        if (line->loss < first || line->loss > last || !wanted_ns)
            continue;
        uint64_t share_ns = (__uint128_t)line->time_ns * granted_ns / wanted_ns;
        wanted_ns -= line->time_ns;
        granted_ns -= share_ns;
        line->time_ns = share_ns;
    }
}

static int write_lines(struct closing *closing, uint32_t unsampled_frame, uint64_t kernel_ns)
{
    struct profile *profile = closing->profile;
    AUTO_FREE uint64_t *unsampled_ns = calloc(profile->threads.count + 1, sizeof *unsampled_ns);
    uint64_t lost_ns[LOSS_COUNT] = {0};
    if (!unsampled_ns || ARRAY_RESERVE(&profile->losses, closing->lines.count) < 0)
        return -ENOMEM;
    ARRAY_EACH (line, &closing->lines) {
        if (!line->time_ns && !line->count)
            continue;
        bool cut = line->loss >= LOSS_FIRST_CUT;
        profile->losses.items[profile->losses.count++] =
            (struct profile_loss){cut ? LOSS_TRUNCATED : LOSS_UNSAMPLED, line->account,
                                  string_pool_intern(&profile->strings, LOSSES[line->loss].reason),
                                  line->count, line->time_ns};
        unsampled_ns[line->account] += cut ? 0 : line->time_ns;
        lost_ns[line->loss] += line->time_ns;
    }
    for (uint32_t i = 0; unsampled_frame != PROFILE_NONE && i < profile->threads.count; i++)
        if (unsampled_ns[i] &&
            ARRAY_PUSH(&profile->nodes, (struct profile_node){.parent = PROFILE_NONE,
                                                              .frame = unsampled_frame,
                                                              .thread = i,
                                                              .self_ns = unsampled_ns[i]}) < 0)
            return -ENOMEM;
    uint64_t notable_ns = kernel_ns / 20 + 5 * profile->recording.period_ns;
    for (int loss = 0; loss < LOSS_COUNT; loss++)
        if (LOSSES[loss].remedy && lost_ns[loss] > notable_ns &&
            profile_add_note(profile, "%s", LOSSES[loss].remedy) < 0)
            return -ENOMEM;
    return profile->strings.failure;
}

int books_reconcile(const struct books *books, struct profile *profile, uint32_t unsampled_frame)
{
    AUTO_FREE uint64_t *slack_ns = calloc(books->processes.count + 1, sizeof *slack_ns);
    AUTO_FREE uint64_t *gap_ns = calloc(books->accounts.count + 1, sizeof *gap_ns);
    if (!slack_ns || !gap_ns || ARRAY_RESERVE(&profile->processes, books->processes.count) < 0 ||
        ARRAY_RESERVE(&profile->threads, books->accounts.count) < 0)
        return -ENOMEM;
    struct closing closing = {.books = books, .profile = profile};
    list_candidates(&closing, slack_ns, gap_ns);
    uint64_t kernel_ns = books_kernel_ns(books), pool_ns = excess(kernel_ns, books->sampled_ns);
    share_out(&closing, &pool_ns, LOSS_NOT_ARMED, LOSS_RING_DAMAGED);
    share_out(&closing, &pool_ns, LOSS_SHORT_THREADS, LOSS_SHORT_CHILDREN);
    draw(&pool_ns, books->credit_ns);
    share_out(&closing, &pool_ns, LOSS_BETWEEN_SAMPLES, LOSS_BETWEEN_SAMPLES);
    int result =
        closing.failure ? closing.failure : write_lines(&closing, unsampled_frame, kernel_ns);
    ARRAY_FREE(&closing.lines);
    return result;
}
