/* What programs tell through profd.h, on its way into a recording: names and sets of labels, both
 * bounded; what outlasts the ring; and a count of all that could not be kept. It holds ids of the
 * store and the books, so a new window begins with a new one. Collector thread only. */
#pragma once

#include "daemon/markers/abi.h"
#include "daemon/recording/intake.h"

#define JOURNAL_OTHER "[other]" /* stands for the names and values that found no room */

enum {
    JOURNAL_TEXTS = 32768, /* marker names; and as many keys, and values, of labels */
    JOURNAL_LABEL_SETS = 131072,
    JOURNAL_STALLS = 10, /* of each thread, outlast the ring */
};

/* These go on from enum profd_abi_trouble. */
enum trouble {
    TROUBLE_FLOOD = PROFD_ABI_TROUBLES,
    TROUBLE_NAMES,
    TROUBLE_LABELS,
    TROUBLE_UNLABELLED,
    TROUBLE_DEEP_INTERVAL,
    TROUBLE_DAMAGE,
    TROUBLE_COUNT,
};

struct thread_facts {
    uint32_t account, name;
    uint64_t heartbeat_count;
    ARRAY(struct profile_marker) stalls;
};

/* Zeroed when empty, but for `intake`. */
struct journal {
    struct intake *intake;
    uint64_t troubles[TROUBLE_COUNT];
    struct map names, label_keys, label_values; /* strings, by the hash of their text */
    struct map label_sets, label_steps;         /* the second: sets, by a set and one more label */
    struct map process_names;                   /* strings, by record */
    ARRAY(struct thread_facts) threads;
    struct map thread_index;
    struct map record_index; /* the newest record of each pid, among the first so many */
    size_t indexed_records;
};

void journal_deinit(struct journal *journal);
size_t journal_bytes(const struct journal *journal);

/* Each finds or adds an entry of the books; PROFILE_NONE when memory is short. */
uint32_t journal_record(struct journal *journal, pid_t pid, const char *name);
uint32_t journal_account(struct journal *journal, uint32_t record, pid_t tid, uint64_t alive_ns);

/* A marker's name, as a string of the profile. */
uint32_t journal_name(struct journal *journal, const char *text, size_t length);
/* The set of labels that a thread keeps as in profd_abi_thread. */
uint32_t journal_labels(struct journal *journal, const struct profd_abi_text *labels,
                        uint32_t depth, uint32_t count);

/* Its times are CLOCK_MONOTONIC here. False if it was over before the recording began. */
bool journal_place(const struct journal *journal, struct profile_marker *marker);
void journal_mark(struct journal *journal, struct profile_marker marker);
/* The same into a copy, for one that is still going on. 0 or -ENOMEM. */
int journal_copy_marker(const struct journal *journal, struct profile *copy,
                        struct profile_marker marker);
void journal_stall(struct journal *journal, struct profile_marker stall);

void journal_name_process(struct journal *journal, uint32_t record,
                          const struct profd_abi_text *name);
/* NULL when memory is short. Valid until the next call. */
struct thread_facts *journal_thread(struct journal *journal, uint32_t account);

/* Adds names, counts and notes to a copy that has its threads; with `rows`, the stalls too. */
int journal_publish(const struct journal *journal, struct profile *copy, bool rows);
