#include "daemon/wall/balance.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/cleanup.h"

static uint64_t life_ns(const struct books *books, const struct profile *profile, uint32_t index)
{
    const struct profile_thread *thread = &profile->threads.items[index];
    if (!thread->tid)
        return books->accounts.items[index].shared_life_ns;
    return (thread->exit_ns ?: profile->recording.duration_ns) - thread->start_ns;
}

/* The end of its life, which no reading of the scheduler's figures covers. */
static uint64_t unread_ns(const struct books *books, const struct profile *profile, uint32_t index)
{
    uint64_t start_ns = profile->threads.items[index].start_ns,
             all_ns = life_ns(books, profile, index);
    uint64_t read_ns = MAX(books->accounts.items[index].read_until_ns, start_ns) - start_ns;
    return profile->threads.items[index].tid ? all_ns - MIN(read_ns, all_ns) : all_ns;
}

static const char *reason_of(const struct books_account *account)
{
    if (account->wait_loss)
        return books_loss_reason(account->wait_loss);
    return account->tid ? BALANCE_UNSEEN : "threads that ended before they were seen";
}

uint32_t balance_reason_frame(struct profile *profile, const char *reason)
{
    char name[80];
    snprintf(name, sizeof name, "[%s]", reason);
    return profile_intern_label(profile, name, FUNCTION_SYNTHETIC);
}

static int add_rest(struct profile *profile, uint32_t thread, uint32_t unsampled_frame,
                    const char *reason, uint64_t time_ns, uint64_t unknown_ns)
{
    uint32_t root = profile->nodes.count;
    struct profile_node leaf = {root, balance_reason_frame(profile, reason), thread};
    if (leaf.frame == PROFILE_NONE)
        return -ENOMEM;
    int result =
        ARRAY_PUSH(&profile->nodes, (struct profile_node){PROFILE_NONE, unsampled_frame, thread})
            ?: ARRAY_PUSH(&profile->nodes, leaf);
    struct profile_portion parts[] = {{root + 1, 0, STATE_BLOCKED, time_ns - unknown_ns},
                                      {root + 1, 0, STATE_UNKNOWN, unknown_ns}};
    for (size_t i = 0; i < LENGTH(parts) && !result; i++)
        result = parts[i].time_ns ? ARRAY_PUSH(&profile->portions, parts[i]) : 0;
    return result;
}

/* The ends of a life, and of the window, are known only to within a look. So a thread's latest
 * waits may reach over them. */
static void trim_excess(struct profile *profile, int64_t *rest_ns)
{
    for (size_t i = profile->portions.count; i-- > 0;) {
        struct profile_portion *portion = &profile->portions.items[i];
        int64_t *rest = &rest_ns[profile->nodes.items[portion->node].thread];
        if (*rest >= 0 || portion->state == STATE_RUNNING)
            continue;
        uint64_t cut_ns = MIN(portion->time_ns, (uint64_t) - *rest);
        portion->time_ns -= cut_ns;
        *rest += (int64_t)cut_ns;
    }
}

int balance_threads(const struct books *books, struct profile *copy, uint32_t unsampled_frame)
{
    AUTO_FREE int64_t *rest_ns = calloc(copy->threads.count + 1, sizeof *rest_ns);
    if (!rest_ns)
        return -ENOMEM;
    uint64_t whole_ns = 0, unsampled_ns = 0;
    for (uint32_t i = 0; i < books->accounts.count; i++) {
        whole_ns += life_ns(books, copy, i);
        rest_ns[i] = (int64_t)(life_ns(books, copy, i) - copy->threads.items[i].kernel_ns);
    }
    ARRAY_EACH (portion, &copy->portions)
        if (portion->state != STATE_RUNNING)
            rest_ns[copy->nodes.items[portion->node].thread] -= (int64_t)portion->time_ns;
    /* At the memory cap, live threads share an account, whose life says nothing of theirs. */
    for (uint32_t i = 0; i < copy->threads.count; i++)
        if (!copy->threads.items[i].tid)
            rest_ns[i] = MAX(rest_ns[i], 0);
    trim_excess(copy, rest_ns);
    for (uint32_t i = 0; i < books->accounts.count; i++) {
        if (rest_ns[i] <= 0)
            continue;
        unsampled_ns += rest_ns[i];
        if (add_rest(copy, i, unsampled_frame, reason_of(&books->accounts.items[i]), rest_ns[i],
                     MIN((uint64_t)rest_ns[i], unread_ns(books, copy, i))) < 0)
            return -ENOMEM;
    }
    if (unsampled_ns <= whole_ns / 20 + 10 * copy->recording.period_ns)
        return 0;
    return profile_add_note(
        copy, "Some time off the CPU has no stack; the frames under " PROFILE_UNSAMPLED
              " say why. A higher --rate sees briefer threads and waits.");
}
