/* The call-tree store: what the collector fills, a snapshot holds, and every view reads.
 *
 * Tables refer to each other by index, and to text by an id in `strings` (0 is ""). Each thread
 * has a tree of its own in `nodes`, where a parent always precedes its children. Text is valid
 * UTF-8 but otherwise arbitrary. Times count from the start of the recording, and rows that have
 * one are in no order. A zeroed profile is empty. Not thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/array.h"
#include "common/base/map.h"
#include "common/base/string_pool.h"

#define PROFILE_NONE UINT32_MAX
#define PROFILE_MAX_ROWS (UINT32_C(1) << 30) /* in any one table */

/* Root frames that stand for no code. The ledger has their reasons. */
#define PROFILE_UNSAMPLED "[unsampled]" /* CPU time without a stack */
#define PROFILE_TRUNCATED "[truncated]" /* the missing outer part of a stack */

/* What the `_ns` weights of the nodes count. Only other tools' files have another unit. */
enum profile_unit {
    UNIT_NANOSECONDS,
    UNIT_SAMPLES, /* `period_ns` to the sample, so that fractions of one can be told */
    UNIT_BYTES,
};

enum profile_mode {
    MODE_CPU,
    MODE_WALL, /* time off the CPU is recorded too */
};

/* What a reader weighs the nodes by; see metric.h. */
enum profile_weighing {
    WEIGH_AS_RECORDED,
    WEIGH_CPU,
    WEIGH_WALL,
    WEIGH_HEAP_LIVE,
    WEIGH_HEAP_ALLOCATED,
};

struct profile_recording {
    uint32_t uid, title, host;      /* strings */
    uint32_t engine, engine_reason; /* strings: "signal (SIGPROF)", and why that one */
    uint64_t start_unix_ns, duration_ns;
    uint64_t period_ns; /* CPU time between samples, as asked for */
    bool running;
    uint64_t sample_count; /* stacks taken; one may weigh several periods */
    uint64_t children_ns;  /* CPU time of descendants that the recording does not cover */

    enum profile_mode mode;
    uint64_t held_since_ns;       /* timed rows from before this have left the ring */
    uint64_t heap_interval_bytes; /* mean between sampled allocations; 0 without --heap */
    uint64_t heap_doubtful_bytes; /* of the live ones, how many may have been freed unseen */
    uint64_t queued_ns; /* that its busiest thread waited for a CPU at least; see queue_gauge.h */

    uint64_t start_monotonic_ns; /* in the daemon's copy, for naming; in no snapshot */

    /* The daemon leaves these zero. */
    uint64_t longest_period_ns; /* in a sum of several rates, where `period_ns` is the shortest */
    enum profile_unit unit;
    uint32_t metric;             /* string: what another tool measured, such as "inuse_space" */
    bool imported;               /* from another tool, so without the kernel's figures */
    uint32_t selection;          /* string: the options that narrowed this profile */
    uint64_t hidden_ns;          /* what they took out of the nodes, and the ledger still counts */
    uint64_t since_ns, until_ns; /* the range that they kept; `until_ns` is 0 for the end */

    /* A reader's own, and in no snapshot. */
    enum profile_weighing weighing;
    bool reweighed;  /* `self_ns` and `hidden_ns` are no longer CPU time */
    uint64_t cpu_ns; /* their sum before that */
};

struct profile_process {
    int32_t pid, parent_pid;
    uint32_t name, command; /* strings */
    uint32_t role;          /* string: what it is to the recording, such as "target" or "child" */
};

/* A tid of 0 stands for threads or children that ended before they were seen. */
struct profile_thread {
    uint32_t process;
    int32_t tid;
    uint32_t name;      /* string */
    uint64_t kernel_ns; /* CPU time that the kernel charged to it during the recording */
    /* Since the start of the recording; 0 if it is older than that, or has not ended. */
    uint64_t start_ns, exit_ns;
    uint64_t heartbeat_count;
    bool main; /* the first of its process */
};

struct profile_module {
    uint32_t path, build_id; /* strings; the build id in hex */
    bool by_offset;          /* its frames have offsets in the file for addresses, as pprof's do */
};

enum profile_function_kind {
    FUNCTION_NAMED,
    FUNCTION_UNNAMED,   /* `name` is module+0xSTART, or [unknown] */
    FUNCTION_SYNTHETIC, /* PROFILE_UNSAMPLED, PROFILE_TRUNCATED */
    FUNCTION_KERNEL,
};

struct profile_function {
    uint32_t name;        /* string: short and demangled */
    uint32_t system_name; /* string: the symbol, where it differs from `name` */
    uint32_t file;        /* string */
    uint32_t module;      /* or PROFILE_NONE */
    enum profile_function_kind kind;
};

/* One code address. Where code was inlined, `function` is the innermost one, and `inlined_into`
 * leads through frames that no node refers to, up to the physical function. */
struct profile_frame {
    uint64_t address;      /* as the module's ELF file counts; inside the call, for a caller */
    uint32_t module;       /* or PROFILE_NONE */
    uint32_t function;     /* PROFILE_NONE until it is named; never so in a snapshot */
    uint32_t line;         /* 0 if unknown */
    uint32_t inlined_into; /* a frame, or PROFILE_NONE */
};

struct profile_node {
    uint32_t parent; /* PROFILE_NONE for an outermost frame */
    uint32_t frame, thread;
    uint32_t first_child; /* private to interning: the child that `node_index` leaves out, or 0 */
    uint64_t self_ns;
    uint64_t total_ns; /* with its descendants; valid after profile_sum_totals */
};

struct profile_sample {
    uint64_t time_ns; /* since the start of the recording; samples are not sorted */
    uint32_t node;
    uint32_t periods;
    uint32_t labels;
};

/* A set of labels is a chain of these, with each key once. A field that holds a set has the row of
 * its last link plus one, so that 0 is the empty set. */
struct profile_label {
    uint32_t rest;       /* the set without this label; its rows come earlier */
    uint32_t key, value; /* strings */
};

enum profile_state {
    STATE_RUNNING,
    STATE_RUNNABLE, /* waiting for a CPU */
    STATE_BLOCKED,
    STATE_UNKNOWN, /* one of those two; only a portion without a stack has it */
};
#define STATE_COUNT (STATE_UNKNOWN + 1)

/* All the time of one stack, state and set of labels, also once the ring has wrapped. Running time
 * is a part of the node's `self_ns`, and has a row only if it has labels. The rest is beside it. */
struct profile_portion {
    uint32_t node, labels;
    enum profile_state state;
    uint64_t time_ns;
};

/* A stretch that a thread spent off the CPU. It stands for all the samples that repeat its stack.
 */
struct profile_wait {
    uint64_t time_ns, duration_ns;
    uint32_t node, labels;
    enum profile_state state;
};

enum profile_marker_kind {
    MARKER_INSTANT,
    MARKER_INTERVAL,
    MARKER_UNFINISHED, /* an interval whose end was not seen; it lasts as far as is known */
    MARKER_STALL,      /* a long gap between heartbeats; the longest outlast the ring */
};

struct profile_marker {
    uint64_t time_ns, duration_ns;
    uint32_t thread; /* PROFILE_NONE for one from outside */
    uint32_t name;   /* string */
    uint32_t node;   /* its backtrace, or a stall's commonest stack, or PROFILE_NONE */
    enum profile_marker_kind kind;
};

enum profile_counter_kind {
    COUNTER_RSS,
    COUNTER_USS,
};

/* A reading, which holds until the next of its kind and process. */
struct profile_counter {
    uint64_t time_ns, bytes;
    uint32_t process;
    enum profile_counter_kind kind;
};

/* Estimates for all that one stack has allocated, and for what is left of that. */
struct profile_heap_site {
    uint32_t node;
    uint64_t allocated_bytes, allocated_count, live_bytes, live_count;
};

/* A sampled allocation. All that are live have a row; freed ones leave with the ring. */
struct profile_allocation {
    uint64_t time_ns;
    uint64_t freed_ns;     /* 0 while it is live */
    uint64_t size_bytes;   /* as asked for */
    uint64_t weight_bytes; /* that it stands for */
    uint32_t node;
    uint64_t age_ns; /* at `time_ns`; not 0 for one that was made before this window */
};

enum profile_loss_kind {
    LOSS_UNSAMPLED,
    LOSS_TRUNCATED
};

/* A line of the ledger. A thread's lines add up to its [unsampled] and [truncated] nodes. */
struct profile_loss {
    enum profile_loss_kind kind;
    uint32_t thread;
    uint32_t reason; /* string: a short phrase */
    uint64_t count;  /* samples dropped or cut; 0 where none was taken */
    uint64_t time_ns;
};

struct profile {
    struct string_pool strings;
    struct profile_recording recording;
    ARRAY(struct profile_process) processes; /* the first is the target */
    ARRAY(struct profile_thread) threads;
    ARRAY(struct profile_module) modules;
    ARRAY(struct profile_function) functions;
    ARRAY(struct profile_frame) frames;
    ARRAY(struct profile_node) nodes;
    ARRAY(struct profile_sample) samples; /* the latest ones; the nodes count them all */
    ARRAY(struct profile_label) labels;
    ARRAY(struct profile_portion) portions;
    ARRAY(struct profile_wait) waits;
    ARRAY(struct profile_marker) markers;
    ARRAY(struct profile_counter) counters;
    ARRAY(struct profile_heap_site) heap_sites;
    ARRAY(struct profile_allocation) allocations;
    ARRAY(struct profile_loss) losses;
    ARRAY(uint32_t) notes; /* strings: sentences for the reader, such as a remedy */

    struct map function_index, frame_index, node_index; /* of what was interned here */
};

void profile_deinit(struct profile *profile);

/* Copies the tables, to be read or appended to; the copy has no node or frame index. */
int profile_copy(struct profile *copy, const struct profile *profile);

/* Each finds or adds an entry and returns its index, or PROFILE_NONE when memory is short. */
uint32_t profile_intern_function(struct profile *profile, const struct profile_function *function);
uint32_t profile_intern_frame(struct profile *profile, uint32_t module, uint64_t address);
uint32_t profile_intern_node(struct profile *profile, uint32_t thread, uint32_t parent,
                             uint32_t frame);
/* A frame that has its function already: equal only to one that is the same in every field. */
uint32_t profile_intern_named_frame(struct profile *profile, const struct profile_frame *frame);
/* The frame of a function without an address, such as PROFILE_UNSAMPLED. */
uint32_t profile_intern_label(struct profile *profile, const char *name,
                              enum profile_function_kind kind);

/* Each returns PROFILE_NONE for what was never interned. */
uint32_t profile_find_frame(const struct profile *profile, uint32_t module, uint64_t address);
uint32_t profile_find_node(const struct profile *profile, uint32_t thread, uint32_t parent,
                           uint32_t frame);

/* Adds a note unless it is there. 0 or -ENOMEM. */
int profile_add_note(struct profile *profile, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void profile_sum_totals(struct profile *profile);

/* The sum of every node's self time. */
uint64_t profile_weight(const struct profile *profile);

/* The same, with what a selection has taken out. */
static inline uint64_t profile_weight_before_selection(const struct profile *profile)
{
    return profile_weight(profile) + profile->recording.hidden_ns;
}

/* Whether portions and waits in that state are a part of their nodes' self time. */
static inline bool profile_weighs_state(const struct profile *profile, enum profile_state state)
{
    return state == STATE_RUNNING || profile->recording.reweighed;
}

/* The weight that one sample stands for: a period, or the heap's interval. */
static inline uint64_t profile_grain(const struct profile *profile)
{
    const struct profile_recording *recording = &profile->recording;
    return recording->reweighed && recording->unit == UNIT_BYTES ? recording->heap_interval_bytes
                                                                 : recording->period_ns;
}

uint64_t profile_sample_weight(const struct profile *profile, const struct profile_sample *sample);

#define Z_95 1.96 /* standard errors in a margin of 95% */

/* What it adds to the variance of a sum of weights, having had the chance size / weight. */
double profile_allocation_variance(const struct profile_allocation *allocation);

/* The last part of its path; "" for PROFILE_NONE. */
const char *profile_module_name(const struct profile *profile, uint32_t module);

/* Whether it is the label PROFILE_UNSAMPLED. */
bool profile_is_unsampled(const struct profile *profile, uint32_t function);

/* Where a function is: its module's name, "kernel" or "". */
const char *profile_function_place(const struct profile *profile, uint32_t function);

/* What the weights measure: "cpu", unless another tool says otherwise. */
const char *profile_metric(const struct profile *profile);

/* Frees the node and frame indexes of a profile that will grow no more. */
void profile_drop_indexes(struct profile *profile);

/* Heap memory held, for the daemon's cap. */
size_t profile_bytes(const struct profile *profile);

static inline const char *profile_text(const struct profile *profile, uint32_t string)
{
    return string_pool_text(&profile->strings, string);
}

static inline const struct profile_function *profile_frame_function(const struct profile *profile,
                                                                    uint32_t frame)
{
    return &profile->functions.items[profile->frames.items[frame].function];
}

static inline const char *profile_function_name(const struct profile *profile, uint32_t function)
{
    return profile_text(profile, profile->functions.items[function].name);
}
