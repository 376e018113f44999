#include "daemon/recording/registry.h"

#include <sys/param.h>

#include "common/base/clock.h"

/* procfs counts from boot, with the time in suspension, and rounds down to a hundredth second. */
void registry_date(struct books_account *account, const struct procfs_stat *stat,
                   uint64_t unborn_ns)
{
    if (account->start_ns || !account->tid)
        return;
    uint64_t now_ns = clock_now_ns(), boot_ns = clock_read_ns(CLOCK_BOOTTIME);
    uint64_t age_ns = boot_ns - MIN(boot_ns, stat->start_ns);
    uint64_t earliest_ns = now_ns - MIN(age_ns, now_ns - 1);
    uint64_t latest_ns = MIN(now_ns, earliest_ns + NS_PER_S / sysconf(_SC_CLK_TCK));
    account->start_ns = (MIN(MAX(earliest_ns, unborn_ns), latest_ns) + latest_ns) / 2;
}

uint32_t registry_enter(struct process_context *context, uint32_t record, pid_t tid,
                        const struct procfs_stat *stat, uint64_t unborn_ns)
{
    uint32_t index = books_thread(context->books, record, tid, clock_now_ns(), context->full);
    struct books_account *account =
        index == PROFILE_NONE ? NULL : &context->books->accounts.items[index];
    if (account && account->tid && !account->name)
        account->name = string_pool_intern(context->strings, stat->name);
    if (account)
        registry_date(account, stat, unborn_ns);
    return index;
}

uint64_t registry_start_ns(const struct books *books, const struct books_account *account)
{
    return MAX(account->start_ns, books->processes.items[account->process].joined_ns);
}

static const char *role_of(enum scope_kind scope, size_t process)
{
    if (scope == SCOPE_PROCESS)
        return process ? "child" : "target";
    return process ? "member" : "scope";
}

int registry_fill(const struct books *books, enum scope_kind scope, uint64_t start_ns,
                  struct profile *copy)
{
    for (size_t i = 0; i < copy->processes.count; i++)
        if (!copy->processes.items[i].role)
            copy->processes.items[i].role = string_pool_intern(&copy->strings, role_of(scope, i));
    uint64_t end_ns = start_ns + copy->recording.duration_ns;
    for (size_t i = 0; i < books->accounts.count; i++) {
        const struct books_account *account = &books->accounts.items[i];
        struct profile_thread *thread = &copy->threads.items[i];
        if (!account->tid)
            continue;
        thread->main = account->tid == books->processes.items[account->process].pid;
        thread->start_ns = MIN(MAX(registry_start_ns(books, account), start_ns), end_ns) - start_ns;
        /* Where the ends are estimates, its CPU time shows how long it lived at least. */
        uint64_t exit_ns = MAX(account->exit_ns, start_ns + thread->start_ns + thread->kernel_ns);
        if (account->exit_ns)
            thread->exit_ns = MAX(MIN(exit_ns, end_ns) - start_ns, 1);
    }
    return copy->strings.failure;
}
