/* A live process in a recording: its threads, its CPU time and its code. What the kernel charges
 * it goes into the books as it is read. Collector thread only. */
#pragma once

#include "daemon/recording/address_space.h"
#include "daemon/recording/books.h"
#include "daemon/target/access.h"
#include "daemon/target/procfs.h"

/* Threads mostly name themselves in their first moments, and may not live long. */
#define THREAD_YOUTH_NS 1000000000

/* What the processes of a recording share. */
struct process_context {
    struct credentials owner;
    struct module_cache *modules;
    struct books *books;
    struct string_pool *strings;
    uint64_t period_ns;
    bool children;  /* descendants are covered */
    bool has_hooks; /* with --heap */
    bool closed;    /* the recording has ended, or the roster is relieved: it charges no more */
    bool full;      /* at the memory cap: new threads and processes share accounts */
};

/* A thread's last stack, root first, which the next one mostly repeats. */
struct stack_memo {
    uint32_t space_serial;
    ARRAY(struct stack_memo_entry {
        uint64_t address;
        uint32_t node;
    }) entries;
};

/* The memo, emptied if it was of other mappings. */
static inline struct stack_memo *stack_memo_in(struct stack_memo *memo, uint32_t space_serial)
{
    if (memo->space_serial != space_serial)
        memo->entries.count = 0;
    memo->space_serial = space_serial;
    return memo;
}

struct thread {
    pid_t tid;
    uint32_t account;
    uint64_t cpu_ns;       /* over its life, as last read */
    uint64_t advanced_ns;  /* between the last two scans */
    uint64_t found_ns;     /* by a scan; 0 if it was there first */
    uint64_t named_cpu_ns; /* when its name was last read */
    enum loss loss;        /* why it is not being sampled; the engine sets it */
    bool gone;             /* it is freed after the next drain */
    uint32_t seen_scan;
    struct stack_memo memo;
    void *engine_state; /* freed with the thread */
};

struct stack_range {
    uint64_t low, high;
};

enum process_fate {
    PROCESS_LIVE,
    PROCESS_EXECED,
    PROCESS_GONE
};

struct process {
    struct process_context *context;
    struct process *parent; /* NULL if that is not in the recording */
    pid_t pid;
    uint32_t record; /* in the books */
    enum process_fate fate;
    int dir;
    clockid_t clock;
    struct procfs_stat stat;    /* as last read */
    uint64_t cpu_ns, reaped_ns; /* over its life, as last read */
    uint64_t known_reaped_ns;   /* what reaped_ns is at least going to be */
    bool ran;                   /* between the last two polls */

    ARRAY(struct thread *) threads;
    struct map thread_index;
    uint32_t scan_count;
    uint64_t scanned_ns, next_scan_ns, scanned_cpu_ns, named_ns;
    uint64_t newcomer_ns;    /* when a thread was last found */
    uint64_t settled_cpu_ns; /* when every thread's name was last read */
    uint64_t sampled_ns;
    uint64_t glanced_cpu_ns; /* a later reading than cpu_ns, for the books if it is the last */
    uint64_t undrained_ns;   /* the weight of the samples that the last glance left in the rings */
    int64_t usual_gap_ns;    /* cpu_ns - sampled_ns; a wider gap means a thread is being missed */
    bool wants_scan;         /* set by the engine */

    /* The running image, from process_open until an exec. */
    int memory; /* -1 while it is not open; of no use after an exec, even to root */
    int view;   /* the directory of a live thread, since the leader's goes blank when it exits */
    enum loss refused;
    uint64_t checked_ns;
    uint64_t entry_point, random_bytes; /* AT_ENTRY and AT_RANDOM */
    struct address_space *space;
    uint32_t space_serial;
    uint32_t unloads_serial;              /* of the mappings that `unloads` was read from */
    bool unloads;                         /* some of its code imports dlclose */
    struct address_space *previous_space; /* for samples from before `refreshed_ns` */
    uint64_t refreshed_ns, refresh_debt_ns;
    uint64_t reread_ns; /* the drain that last asked for that */
    ARRAY(struct stack_range) thread_stacks;
    struct stack_range main_stack;

    void *engine_state;
    struct hooks *heap_state;
    /* The engine and the heap hooks take turns to call the agent. */
    const struct link *caller, *last_caller;
};

/* `from_birth` counts all of its CPU time, and not only what is yet to come. */
int process_create(struct process_context *context, pid_t pid, struct process *parent,
                   bool from_birth, struct process **process);
/* One that is only looked at: it has no threads, and its image is not open. It borrows `dir`. */
static inline struct process process_view(struct process_context *context, pid_t pid,
                                          uint32_t record, int dir)
{
    return (struct process){
        .context = context, .pid = pid, .record = record, .dir = dir, .memory = -1, .view = -1};
}
void process_destroy(struct process *process);

/* Reads its CPU clock, and sets `fate`. Cheap enough for every tick. */
void process_poll(struct process *process);
/* Reads its name, and the time of the children that it has waited for. */
int process_read_stat(struct process *process);

/* threads.c */
struct thread *process_find_thread(const struct process *process, pid_t tid);
/* Charges a thread's time up to now, under its present `loss`. */
void process_read_thread(struct process *process, struct thread *thread);
/* Lists the threads and reads each. Returns whether one is new. */
bool process_scan(struct process *process, uint64_t now_ns);
void process_sweep_threads(struct process *process);

/* process_image.c */
/* Checks that it is a 64-bit program that the owner may trace, and reads its mappings. */
int process_open(struct process *process, struct error *error);
void process_close(struct process *process);
/* Under another user's name the check is repeated now and then: a program can shut its user out.
 * The second makes it, if it is due. */
bool process_access_is_stale(const struct process *process);
bool process_has_shut_out(struct process *process);
bool process_image_stands(const struct process *process);
bool process_peek(const struct process *process, uint64_t address, void *bytes, size_t count);
/* Does nothing if the image is gone. */
void process_poke(const struct process *process, uint64_t address, const void *bytes, size_t count);
static inline void process_poke_byte(const struct process *process, uint64_t address, uint8_t byte)
{
    process_poke(process, address, &byte, 1);
}
int process_read_maps(struct process *process, struct procfs_text *text);
/* Reads the mappings again, unless that has lately taken too long. Returns whether it did. */
bool process_refresh(struct process *process);
/* Nearly every stack passes through the program and libc, and one that is too large to copy needs
 * their rows. */
void process_ask_for_main_rows(struct process *process);
/* Whether a file is still mapped where it was. */
bool process_mapping_stands(const struct process *process, const struct mapping *mapping);
/* Whether code that stacks have passed through is generated, or could be unloaded. */
bool process_code_may_change(struct process *process);
/* The part of a thread's stack that will stay mapped while it lives; empty if that is unknown. */
struct stack_range process_stack(const struct process *process, uint64_t sp,
                                 uint64_t thread_pointer);
