/* The thread registry: what the books know of threads beside their CPU time. Collector thread only.
 */
#pragma once

#include "common/protocol/scope.h"
#include "daemon/recording/process.h"

/* Finds or opens the account of a live thread, and notes its name and birth. It is known to have
 * been born after `unborn_ns` (CLOCK_MONOTONIC), or that is 0. PROFILE_NONE when memory is short.
 */
uint32_t registry_enter(struct process_context *context, uint32_t record, pid_t tid,
                        const struct procfs_stat *stat, uint64_t unborn_ns);

/* Notes the birth of an account's thread, unless that is known. */
void registry_date(struct books_account *account, const struct procfs_stat *stat,
                   uint64_t unborn_ns);

/* When a thread was born or, if that is later, came under cover (CLOCK_MONOTONIC). */
uint64_t registry_start_ns(const struct books *books, const struct books_account *account);

/* Completes the processes and threads of a copy that has its ledger. 0 or -ENOMEM. */
int registry_fill(const struct books *books, enum scope_kind scope, uint64_t start_ns,
                  struct profile *copy);
