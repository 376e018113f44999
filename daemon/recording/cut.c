#include "daemon/recording/cut.h"

#include <errno.h>
#include <sys/param.h>

uint32_t cut_string(struct cut *cut, uint32_t string)
{
    return string_pool_intern(&cut->store->profile.strings,
                              profile_text(&cut->old_store.profile, string));
}

uint32_t cut_record(struct cut *cut, uint32_t record)
{
    if (record == PROFILE_NONE || cut->records[record])
        return record == PROFILE_NONE ? record : cut->records[record] - 1;
    const struct books_process *old = &cut->old_books.processes.items[record];
    uint32_t index = books_add_process(cut->books, old->pid, old->parent_pid);
    struct books_process *new = &cut->books->processes.items[index];
    new->ended = old->ended;
    new->name = cut_string(cut, old->name);
    new->command = cut_string(cut, old->command);
    /* A child that has ended, and has yet to be waited for, must not be charged again then. */
    new->known_reaped_ns = old->known_reaped_ns - MIN(old->known_reaped_ns, old->reaped_ns);
    cut->records[record] = index + 1;
    return index;
}

uint32_t cut_account(struct cut *cut, uint32_t account)
{
    if (account == PROFILE_NONE || cut->accounts[account])
        return account == PROFILE_NONE ? account : cut->accounts[account] - 1;
    const struct books_account *old = &cut->old_books.accounts.items[account];
    uint32_t record = cut_record(cut, old->process);
    uint32_t index = old->tid ? books_add_account(cut->books, record, old->tid)
                              : books_others(cut->books, record);
    struct books_account *new = &cut->books->accounts.items[index];
    new->name = cut_string(cut, old->name);
    new->start_ns = old->start_ns;
    new->exit_ns = old->exit_ns;
    new->wait_loss = old->wait_loss;
    cut->accounts[account] = index + 1;
    return index;
}

static uint32_t cut_frame(struct cut *cut, uint32_t index)
{
    const struct profile *old = &cut->old_store.profile;
    const struct profile_frame *frame = &old->frames.items[index];
    if (frame->function != PROFILE_NONE)
        return profile_intern_label(&cut->store->profile,
                                    profile_function_name(old, frame->function),
                                    old->functions.items[frame->function].kind);
    uint32_t module = frame->module == PROFILE_NONE
                          ? PROFILE_NONE
                          : store_module(cut->store, cut->old_store.images.items[frame->module]);
    return profile_intern_frame(&cut->store->profile, module, frame->address);
}

uint32_t cut_node(struct cut *cut, uint32_t node)
{
    const struct profile_node *old = cut->old_store.profile.nodes.items;
    for (cut->path.count = 0; node != PROFILE_NONE && !cut->nodes[node]; node = old[node].parent)
        if (ARRAY_PUSH(&cut->path, node) < 0)
            return PROFILE_NONE;
    uint32_t place = node == PROFILE_NONE ? node : cut->nodes[node] - 1;
    while (cut->path.count) {
        node = cut->path.items[--cut->path.count];
        uint32_t thread = cut_account(cut, old[node].thread);
        uint32_t frame = cut_frame(cut, old[node].frame);
        place = frame == PROFILE_NONE
                    ? frame
                    : profile_intern_node(&cut->store->profile, thread, place, frame);
        if (place == PROFILE_NONE)
            break;
        cut->nodes[node] = place + 1;
    }
    return place;
}

void cut_deinit(struct cut *cut)
{
    store_deinit(&cut->old_store);
    books_deinit(&cut->old_books);
    free(cut->records);
    free(cut->accounts);
    free(cut->nodes);
    ARRAY_FREE(&cut->path);
}

int cut_init(struct cut *cut, struct store *store, struct books *books)
{
    *cut = (struct cut){
        .store = store,
        .books = books,
        .elapsed_ns = store->profile.recording.duration_ns,
        .records = calloc(books->processes.count + 1, sizeof *cut->records),
        .accounts = calloc(books->accounts.count + 1, sizeof *cut->accounts),
        .nodes = calloc(store->profile.nodes.count + 1, sizeof *cut->nodes),
    };
    if (!cut->records || !cut->accounts || !cut->nodes ||
        store_init(&cut->old_store, store->ring.sample_limit) < 0 ||
        ARRAY_RESERVE(&cut->old_books.processes, books->processes.count) < 0 ||
        ARRAY_RESERVE(&cut->old_books.accounts, books->accounts.count) < 0)
        return -ENOMEM;
    struct store new_store = cut->old_store;
    struct books new_books = cut->old_books;
    cut->old_store = *store;
    cut->old_books = *books;
    *store = new_store;
    *books = new_books;
    return 0;
}
