#include "daemon/engine/bpf/census.h"

#include <stdio.h>
#include <string.h>

#include "common/base/clock.h"

/* How long a process whose last thread is exiting is kept, if it is never heard of again. */
#define ENDING_PATIENCE_NS NS_PER_S

static void member_destroy(struct member *member)
{
    ARRAY_EACH (thread, &member->threads)
        ARRAY_FREE(&thread->memo.entries);
    ARRAY_FREE(&member->threads);
    map_deinit(&member->thread_index);
    address_space_release(member->space);
    free(member);
}

/* Its threads have no exits of their own if it has left the cgroup, or their events were lost. */
static void member_retire(struct census *census, struct member *member)
{
    struct books *books = census->context->books;
    ARRAY_EACH (thread, &member->threads)
        books_end_thread(books, thread->account, member->ending_ns ?: clock_now_ns());
    books->processes.items[member->record].ended |=
        books->processes.items[member->record].pid == member->pid;
    member_destroy(member);
}

void census_deinit(struct census *census)
{
    ARRAY_EACH (member, &census->members)
        member_destroy(*member);
    ARRAY_FREE(&census->members);
    map_deinit(&census->index);
}

struct member *census_find(const struct census *census, pid_t pid)
{
    uint32_t index = map_get(&census->index, pid);
    return index == MAP_ABSENT ? NULL : census->members.items[index];
}

static uint32_t new_record(struct census *census, pid_t pid, pid_t parent_pid)
{
    if (!census->context->full)
        return books_add_process(census->context->books, pid, parent_pid);
    const struct member *parent = census_find(census, parent_pid);
    return parent ? parent->record : 0;
}

struct member *census_add(struct census *census, pid_t pid, pid_t parent_pid, uint32_t record)
{
    uint32_t index = map_get(&census->index, pid);
    bool is_new = index == MAP_ABSENT;
    record = record == PROFILE_NONE ? new_record(census, pid, parent_pid) : record;
    struct member *member = record == PROFILE_NONE ? NULL : malloc(sizeof *member);
    if (!member || (is_new && (ARRAY_RESERVE(&census->members, census->members.count + 1) < 0 ||
                               map_put(&census->index, pid, census->members.count) < 0))) {
        free(member);
        return NULL;
    }
    if (is_new)
        index = census->members.count++;
    else
        member_retire(census, census->members.items[index]);
    *member = (struct member){.pid = pid, .parent_pid = parent_pid, .record = record};
    return census->members.items[index] = member;
}

void census_name(struct census *census, struct member *member, const char *name,
                 const char *command)
{
    struct books_process *record = &census->context->books->processes.items[member->record];
    snprintf(member->name, sizeof member->name, "%.*s", (int)sizeof member->name - 1, name);
    if (record->pid != member->pid || (census->context->full && record->name))
        return;
    record->name = string_pool_intern(census->context->strings, member->name);
    if (command)
        record->command = string_pool_intern(census->context->strings, command);
}

void census_end(struct census *census, struct member *member, bool now)
{
    member->ending_ns = clock_now_ns();
    member->ended |= now;
    census->has_ending = true;
}

void census_sweep(struct census *census, void (*gone)(void *context, pid_t pid), void *context)
{
    if (!census->has_ending)
        return;
    census->has_ending = false;
    uint64_t now_ns = clock_now_ns();
    for (size_t i = census->members.count; i-- > 0;) {
        struct member *member = census->members.items[i];
        if (!member->ended &&
            (!member->ending_ns || now_ns < member->ending_ns + ENDING_PATIENCE_NS)) {
            census->has_ending |= member->ending_ns != 0;
            continue;
        }
        struct member *last = census->members.items[--census->members.count];
        census->members.items[i] = last;
        map_set(&census->index, last->pid, i);
        map_remove(&census->index, member->pid);
        gone(context, member->pid);
        member_retire(census, member);
    }
}
