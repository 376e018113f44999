/* Begins and ends the session of the heap hooks. Outside one, they only pass calls on. */
#include <sys/mman.h>

#include "daemon/agent/heap.h"

#define BLOCKS_BYTES (HEAP_PLACES * sizeof *heap_state.blocks)

static bool is_owned(void)
{
    return heap_state.session && heap_state.control->owner & FUTEX_TID_MASK;
}

/* -EAGAIN leaves the mappings, because a thread is still in a hook. */
static int tear_down(void)
{
    heap_state.session = 0;
    if (heap_state.users)
        return -EAGAIN;
    if (!heap_state.control)
        return 0;
    heap_forget_blocks();
    if (heap_state.shared)
        SYSCALL(munmap, heap_state.shared, HEAP_SHARED_BYTES);
    SYSCALL(munmap, heap_state.control, heap_state.view_bytes);
    heap_state.shared = NULL;
    heap_state.control = NULL;
    return 0;
}

/* MAP_STACK keeps huge pages out. */
static int map_blocks(bool locked)
{
    long blocks = memory_map(BLOCKS_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, locked);
    if (blocks < 0)
        return -ENOMEM;
    SYSCALL(madvise, blocks, BLOCKS_BYTES, MADV_DONTFORK);
    heap_state.blocks = (void *)blocks;
    return 0;
}

static int set_up(const struct agent_call *call, struct agent_reply *reply)
{
    /* An idle program gives the engine no cause to clear away what a killed profd has left. */
    if (agent_state.session)
        session_evict();
    int result = is_owned() ? -EBUSY : tear_down();
    if (result == 0)
        result = memory_wipe_on_fork();
    if (result == 0 && !heap_state.blocks)
        result = map_blocks(call->locked_memory);
    long view = result < 0 ? result : memfd_map(call, reply);
    if (view < 0)
        return (int)view;
    reply->address = view;
    heap_state.control = (const void *)view;
    heap_state.view_bytes = call->setup.view_bytes;
    long shared = memory_map_after(heap_state.control, heap_state.view_bytes, HEAP_SHARED_BYTES);
    if (shared < 0) {
        tear_down();
        return -ENOMEM;
    }
    heap_state.shared = (void *)shared;
    agent_lasting.notice.no_syscalls = false;
    heap_state.clock_gettime = (int (*)(int, struct timespec *))call->setup.clock_gettime;
    heap_state.seed = call->session;
    heap_state.serial = 0;
    heap_state.last_ring = heap_state.cached_sequence = 0;
    heap_hooks_list();
    return 0;
}

/* The session begins here, because only now has the daemon sized the memfd and filled it in. */
static int patch(const struct agent_call *call)
{
    if (!heap_state.shared || (heap_state.session && heap_state.session != call->session))
        return -ECANCELED;
    if (!heap_state.session) {
        heap_state.shared->blocks_address = (uintptr_t)heap_state.blocks;
        heap_state.settings = heap_state.shared->settings;
        for (int i = 0; i < HEAP_FUNCTION_COUNT; i++)
            heap_table.entries[i].real = heap_table.entries[i].real ?: heap_state.settings.real[i];
        heap_state.session = call->session;
    }
    heap_apply_patches();
    /* So that each thread learns of the session, and its interval, at its next allocation. */
    for (size_t i = 0; i < 1 << HEAP_COUNTER_BITS; i++)
        if (heap_state.counters[i].thread)
            heap_state.counters[i].thread = 0;
    return 0;
}

/* Not a part of tear_down, which also runs under filters that were not asked about this call. */
static int retire(void)
{
    int result = tear_down();
    if (result == 0 && heap_state.blocks)
        SYSCALL(madvise, heap_state.blocks, BLOCKS_BYTES, MADV_DONTNEED);
    return result;
}

int heap_call(const struct agent_call *call, struct agent_reply *reply)
{
    if (atomic_exchange(&heap_state.changing, true))
        return -EAGAIN;
    int result = call->operation == AGENT_HEAP_SETUP                 ? set_up(call, reply)
                 : call->operation == AGENT_HEAP_PATCH               ? patch(call)
                 : is_owned() && heap_state.session != call->session ? 0
                                                                     : retire();
    heap_state.changing = false;
    signals_discard_ticks();
    return result;
}

void heap_evict(void)
{
    if (!heap_state.session || atomic_exchange(&heap_state.changing, true))
        return;
    if (heap_state.session && !is_owned())
        tear_down();
    heap_state.changing = false;
}
