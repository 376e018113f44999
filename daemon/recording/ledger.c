#include "daemon/recording/ledger.h"

void ledger_deinit(struct ledger *ledger)
{
    ARRAY_FREE(&ledger->processes);
    ARRAY_FREE(&ledger->accounts);
    ARRAY_FREE(&ledger->claims);
    map_deinit(&ledger->claim_index);
    ledger->sampled_ns = 0;
}

size_t ledger_bytes(const struct ledger *ledger)
{
    return ledger->processes.capacity * sizeof *ledger->processes.items +
           ledger->accounts.capacity * sizeof *ledger->accounts.items +
           ledger->claims.capacity * sizeof *ledger->claims.items +
           ledger->claim_index.capacity * sizeof *ledger->claim_index.slots;
}

uint32_t ledger_add_process(struct ledger *ledger, pid_t pid, pid_t parent_pid)
{
    struct ledger_process process = {.pid = pid, .parent_pid = parent_pid, .others = PROFILE_NONE};
    return ARRAY_PUSH(&ledger->processes, process) < 0 ? PROFILE_NONE : ledger->processes.count - 1;
}

uint32_t ledger_add_account(struct ledger *ledger, uint32_t process, pid_t tid)
{
    struct ledger_account account = {.process = process, .tid = tid};
    return ARRAY_PUSH(&ledger->accounts, account) < 0 ? PROFILE_NONE : ledger->accounts.count - 1;
}

uint32_t ledger_others(struct ledger *ledger, uint32_t process)
{
    uint32_t *others = &ledger->processes.items[process].others;
    if (*others == PROFILE_NONE)
        *others = ledger_add_account(ledger, process, 0);
    return *others;
}

void ledger_add_sample(struct ledger *ledger, uint32_t account, uint64_t time_ns)
{
    ledger->accounts.items[account].sampled_ns += time_ns;
    ledger->sampled_ns += time_ns;
}

void ledger_claim(struct ledger *ledger, uint32_t account, enum loss loss, uint64_t count, uint64_t time_ns)
{
    if (loss == LOSS_NONE || (!count && !time_ns))
        return;
    uint32_t index = map_get(&ledger->claim_index, map_key(account, loss));
    if (index == MAP_ABSENT) {
        index = ledger->claims.count;
        if (ARRAY_RESERVE(&ledger->claims, (size_t)index + 1) < 0 || map_put(&ledger->claim_index, map_key(account, loss), index) < 0)
            return; /* the time is still reported, under a more general reason */
        ledger->claims.items[ledger->claims.count++] = (struct ledger_claim){account, loss};
    }
    ledger->claims.items[index].count += count;
    ledger->claims.items[index].time_ns += time_ns;
}

uint64_t ledger_kernel_ns(const struct ledger *ledger)
{
    uint64_t total_ns = 0;
    ARRAY_EACH (process, &ledger->processes) {
        total_ns += process->kernel_ns;
        if (process->reaped_ns > process->known_reaped_ns)
            total_ns += process->reaped_ns - process->known_reaped_ns;
    }
    return total_ns;
}
