#include "daemon/recording/books.h"

#include "common/base/clock.h"

/* An exit may be noted before the thread's last samples are in. No id comes round so soon. */
#define ID_REST_NS NS_PER_S

void books_deinit(struct books *books)
{
    ARRAY_FREE(&books->processes);
    ARRAY_FREE(&books->accounts);
    ARRAY_FREE(&books->claims);
    map_deinit(&books->claim_index);
    map_deinit(&books->thread_index);
    books->sampled_ns = 0;
}

size_t books_bytes(const struct books *books)
{
    return books->processes.capacity * sizeof *books->processes.items +
           books->accounts.capacity * sizeof *books->accounts.items +
           books->claims.capacity * sizeof *books->claims.items +
           (books->claim_index.capacity + books->thread_index.capacity) *
               sizeof *books->claim_index.slots;
}

uint32_t books_add_process(struct books *books, pid_t pid, pid_t parent_pid)
{
    struct books_process process = {.pid = pid, .parent_pid = parent_pid, .others = PROFILE_NONE};
    return ARRAY_PUSH(&books->processes, process) < 0 ? PROFILE_NONE : books->processes.count - 1;
}

uint32_t books_add_account(struct books *books, uint32_t process, pid_t tid)
{
    struct books_account account = {.process = process, .tid = tid};
    if (ARRAY_PUSH(&books->accounts, account) < 0)
        return PROFILE_NONE;
    map_put(&books->thread_index, map_key(process, tid), books->accounts.count - 1);
    return books->accounts.count - 1;
}

uint32_t books_find_thread(struct books *books, uint32_t process, pid_t tid, uint64_t alive_ns)
{
    uint32_t index = map_get(&books->thread_index, map_key(process, tid));
    struct books_account *account = index == MAP_ABSENT ? NULL : &books->accounts.items[index];
    if (!account || (account->exit_ns && alive_ns > account->exit_ns + ID_REST_NS))
        return PROFILE_NONE;
    if (alive_ns > account->exit_ns)
        account->exit_ns = 0; /* a thread that calls exec goes on under its leader's id */
    return index;
}

uint32_t books_thread(struct books *books, uint32_t process, pid_t tid, uint64_t alive_ns,
                      bool full)
{
    uint32_t index = books_find_thread(books, process, tid, alive_ns);
    if (index != PROFILE_NONE)
        return index;
    return full ? books_others(books, process) : books_add_account(books, process, tid);
}

void books_end_thread(struct books *books, uint32_t account, uint64_t exit_ns)
{
    if (account != PROFILE_NONE && !books->accounts.items[account].exit_ns)
        books->accounts.items[account].exit_ns = exit_ns;
}

uint32_t books_next_live(const struct books *books, size_t *cursor)
{
    while (*cursor < books->processes.count) {
        const struct books_process *process = &books->processes.items[(*cursor)++];
        if (process->pid && !process->ended)
            return *cursor - 1;
    }
    return PROFILE_NONE;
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
    uint32_t index = MAP_ROW(&books->claim_index, map_key(account, loss), &books->claims,
                             (struct books_claim){account, loss});
    if (index == MAP_ABSENT)
        return; /* the time is still reported, under a more general reason */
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
