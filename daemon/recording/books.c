#include "daemon/recording/books.h"

void books_deinit(struct books *books)
{
    ARRAY_FREE(&books->processes);
    ARRAY_FREE(&books->accounts);
    ARRAY_FREE(&books->claims);
    map_deinit(&books->claim_index);
    map_deinit(&books->reserved);
    books->sampled_ns = 0;
}

size_t books_bytes(const struct books *books)
{
    return books->processes.capacity * sizeof *books->processes.items +
           books->accounts.capacity * sizeof *books->accounts.items +
           books->claims.capacity * sizeof *books->claims.items +
           books->claim_index.capacity * sizeof *books->claim_index.slots;
}

uint32_t books_add_process(struct books *books, pid_t pid, pid_t parent_pid)
{
    struct books_process process = {.pid = pid, .parent_pid = parent_pid, .others = PROFILE_NONE};
    return ARRAY_PUSH(&books->processes, process) < 0 ? PROFILE_NONE : books->processes.count - 1;
}

uint32_t books_add_account(struct books *books, uint32_t process, pid_t tid)
{
    uint32_t reserved = map_get(&books->reserved, map_key(process, tid));
    if (reserved != MAP_ABSENT) {
        map_remove(&books->reserved, map_key(process, tid));
        return reserved;
    }
    struct books_account account = {.process = process, .tid = tid};
    return ARRAY_PUSH(&books->accounts, account) < 0 ? PROFILE_NONE : books->accounts.count - 1;
}

uint32_t books_reserve_account(struct books *books, uint32_t process, pid_t tid)
{
    uint32_t account = books_add_account(books, process, tid);
    if (account != PROFILE_NONE) {
        books->accounts.items[account].name = books->processes.items[process].name;
        map_put(&books->reserved, map_key(process, tid), account);
    }
    return account;
}

uint32_t books_others(struct books *books, uint32_t process)
{
    uint32_t *others = &books->processes.items[process].others;
    if (*others == PROFILE_NONE)
        *others = books_add_account(books, process, 0);
    return *others;
}

void books_add_sample(struct books *books, uint32_t account, uint64_t time_ns)
{
    books->accounts.items[account].sampled_ns += time_ns;
    books->sampled_ns += time_ns;
}

void books_claim(struct books *books, uint32_t account, enum loss loss, uint64_t count,
                 uint64_t time_ns)
{
    if (loss == LOSS_NONE || (!count && !time_ns))
        return;
    uint32_t index = map_get(&books->claim_index, map_key(account, loss));
    if (index == MAP_ABSENT) {
        index = books->claims.count;
        if (ARRAY_RESERVE(&books->claims, (size_t)index + 1) < 0 ||
            map_put(&books->claim_index, map_key(account, loss), index) < 0)
            return; /* the time is still reported, under a more general reason */
        books->claims.items[books->claims.count++] = (struct books_claim){account, loss};
    }
    books->claims.items[index].count += count;
    books->claims.items[index].time_ns += time_ns;
}

uint64_t books_kernel_ns(const struct books *books)
{
    uint64_t total_ns = 0;
    ARRAY_EACH (process, &books->processes) {
        total_ns += process->kernel_ns;
        if (process->reaped_ns > process->known_reaped_ns)
            total_ns += process->reaped_ns - process->known_reaped_ns;
    }
    return total_ns;
}
