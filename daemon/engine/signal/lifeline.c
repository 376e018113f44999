#include "daemon/engine/signal/lifeline.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel keeps this address for the thread. */
static _Thread_local struct robust_list_head head;
static _Thread_local unsigned count;

static struct robust_list *entry_of(_Atomic uint32_t *word)
{
    return (void *)((char *)word - LIFELINE_ENTRY_BYTES);
}

int lifeline_hold(_Atomic uint32_t *word)
{
    if (!head.list.next) {
        head = (struct robust_list_head){{&head.list}, LIFELINE_ENTRY_BYTES, NULL};
        if (syscall(SYS_set_robust_list, &head, sizeof head) < 0) {
            head.list.next = NULL;
            return -errno;
        }
    }
    if (count == ROBUST_LIST_LIMIT)
        return -EMLINK;
    count++;
    entry_of(word)->next = head.list.next;
    atomic_signal_fence(memory_order_seq_cst);
    head.list.next = entry_of(word);
    atomic_store(word, gettid());
    return 0;
}

void lifeline_drop(_Atomic uint32_t *word)
{
    atomic_store(word, 0);
    for (struct robust_list *link = &head.list; link->next && link->next != &head.list;
         link = link->next) {
        if (link->next == entry_of(word)) {
            link->next = link->next->next;
            count--;
            return;
        }
    }
}
