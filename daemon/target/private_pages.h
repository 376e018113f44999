/* Counts the resident memory that only one process has mapped (its USS), a piece at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)

struct private_pages;

/* `dir` is the process's in procfs. NULL if that cannot be read, or if it has reserved so much
 * accessible memory that counting would take seconds, as sanitizers do. */
struct private_pages *private_pages_create(int dir);
void private_pages_destroy(struct private_pages *count);

/* Counts on until the deadline (CLOCK_MONOTONIC). Returns whether it is done, and then sets
 * `bytes`: to 0 if the process has gone. */
bool private_pages_count(struct private_pages *count, uint64_t deadline_ns, uint64_t *bytes);
