/* A recording's side of profd.h: finds the programs that use it, turns their calls on, and puts
 * what they tell into the store. It works beside either engine, and stops no thread. Collector
 * thread only. */
#pragma once

#include "daemon/recording/attach_request.h"
#include "daemon/recording/cut.h"
#include "daemon/recording/intake.h"
#include "daemon/recording/roster.h"

struct markers;
struct tracer;

int markers_create(struct intake *intake, struct roster *roster, struct tracer *tracer,
                   const struct attach_request *request, struct markers **markers);
void markers_destroy(struct markers *markers);

/* After the engine's drain. With `thorough`, it also does what is not yet due. */
void markers_drain(struct markers *markers, bool thorough);
/* Only finds the programs that use profd.h, and has them begin. Their labels are known from then
 * on. */
void markers_catch_up(struct markers *markers);
/* How soon it wants the next drain. */
uint64_t markers_interval_ns(const struct markers *markers);
/* Takes in the rest, and turns the programs' calls off. */
void markers_stop(struct markers *markers);
/* After the last sample, and before the intake goes. */
void markers_close(struct markers *markers);

/* For the engines. Times are CLOCK_MONOTONIC, and a thread's must not go back. */
/* Whether a process uses profd.h, and so needs exact times; if so, its clock's lead on profd's. */
bool markers_want_times(struct markers *markers, pid_t pid, int64_t *clock_offset_ns);
/* The set of labels that a thread had at that instant. */
uint32_t markers_labels(struct markers *markers, pid_t pid, pid_t tid, uint64_t time_ns);
/* The set that a blocked thread has now. It takes in no events, so it may be called at any time,
 * but it may use the intake's stack. */
uint32_t markers_present_labels(struct markers *markers, pid_t pid, pid_t tid);
/* A process exits or calls exec. Its last backtraces are of `space`, which may be NULL. */
void markers_depart(struct markers *markers, pid_t pid, uint64_t time_ns,
                    struct address_space *space);

/* A marker from outside the program. */
void markers_add(struct markers *markers, const char *name);

size_t markers_bytes(const struct markers *markers);
/* Adds names, counts and notes to a copy that has its threads; with `rows`, the longest stalls and
 * what is still going on too. 0 or -ENOMEM. */
int markers_publish(const struct markers *markers, struct profile *copy, bool rows);
void markers_cut(struct markers *markers, struct cut *cut);
