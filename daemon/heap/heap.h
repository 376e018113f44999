/* The heap part of a recording: hooks in each of the roster's processes, and the tally of what they
 * report. Every function takes NULL, for a recording without --heap. Collector thread only. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/recording/cut.h"

struct heap;

/* Leaves `heap` NULL unless the sampling options ask for it. Nothing is done to the target before
 * the first heap_attend. */
int heap_create(const struct engine_context *context, struct heap **heap, struct error *error);
void heap_destroy(struct heap *heap);

/* As the operations of an engine. */
void heap_drain(struct heap *heap);
uint64_t heap_attend(struct heap *heap, uint64_t now_ns);
void heap_stop(struct heap *heap);
/* After a drain: makes sure that what the tally has as live is so. */
void heap_settle(struct heap *heap);
void heap_cut(struct heap *heap, struct cut *cut);
/* Before the roster goes. The tally stays. */
void heap_let_go(struct heap *heap);

/* Whether the target's hooks are still going in. */
bool heap_is_starting(const struct heap *heap);
bool heap_has_stopped(const struct heap *heap);
/* Why the target could not be hooked, or 0. */
int heap_failure(const struct heap *heap, struct error *error);

size_t heap_bytes(const struct heap *heap);
/* Adds its rows, if `rows`, and its notes to a copy of the store's profile. 0 or -ENOMEM. */
int heap_copy(const struct heap *heap, bool rows, struct profile *copy);
