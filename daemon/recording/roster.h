/* The processes that a recording covers: the target and, if asked, its descendants.
 *
 * A tick is roster_poll, the engine's drain, roster_sweep and roster_scan. So what has ended is
 * marked first, and freed only after its last samples are in. Collector thread only. */
#pragma once

#include "daemon/recording/process.h"

struct roster {
    struct process_context context;
    ARRAY(struct process *) processes; /* oldest first */
    /* The engine follows the processes by itself and keeps their books, so there are no ticks. */
    bool relieved;
    bool loses_children; /* a parent ignores SIGCHLD: the kernel forgets its children's time */
    pid_t last_pid;
    uint64_t search_due_ns, next_search_ns;
    uint64_t changed_ns; /* when a thread or process last came, or a program was replaced */
    uint64_t outside_base_ns, outside_ns; /* CPU time of descendants that are not covered */
};

/* `context` is set already. The target's image is open on success. */
int roster_start(struct roster *roster, pid_t pid, bool from_birth, struct error *error);
void roster_deinit(struct roster *roster);

struct process *roster_find(const struct roster *roster, pid_t pid);
/* NULL if it has gone already. */
struct process *roster_add(struct roster *roster, pid_t pid, struct process *parent,
                           bool from_birth);

/* After the engine's glance: whether a tick would find nothing but samples. The books stay as they
 * are. */
bool roster_is_calm(struct roster *roster, uint64_t now_ns);

void roster_poll(struct roster *roster);
void roster_sweep(struct roster *roster);
/* Opens new images, and looks for new threads where that seems worth its cost. */
void roster_scan(struct roster *roster, uint64_t now_ns);
/* Brings the books up to date, whatever it costs. */
void roster_settle(struct roster *roster);

/* The part of that which reads the time of descendants that are not covered. */
void roster_read_outside(struct roster *roster);

/* descendants.c */
void roster_search(struct roster *roster, bool from_birth);
void roster_discover(struct roster *roster, uint64_t now_ns);
uint64_t descendants_cpu_ns(int dir);
