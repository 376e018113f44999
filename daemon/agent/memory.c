/* The agent's mappings. */
#include <sys/mman.h>

#include "daemon/agent/state.h"

enum {
    ALTSTACK_REUSE_TRIES = 64
};

long memory_map(size_t bytes, int protection, int flags, int fd, bool locked)
{
    if (!locked)
        return SYSCALL(mmap, NULL, bytes, protection, flags, fd, 0);
    /* After mlockall(MCL_FUTURE) a mapping is born locked, but one that is unlocked grows so. */
    long page = SYSCALL(mmap, NULL, PAGE_MIN_BYTES, protection, flags, fd, 0);
    if (page < 0)
        return page;
    SYSCALL(munlock, page, PAGE_MIN_BYTES);
    long address = SYSCALL(mremap, page, PAGE_MIN_BYTES, bytes, MREMAP_MAYMOVE);
    if (address < 0)
        SYSCALL(munmap, page, PAGE_MIN_BYTES);
    return address;
}

/* The memfd is closed, but growing a shared mapping from size 0 maps its file once more. */
long memory_map_after(const void *view, size_t offset, size_t bytes)
{
    long file = SYSCALL(mremap, view, 0, offset + bytes, MREMAP_MAYMOVE);
    if (file < 0)
        return file;
    long part = file + (long)offset;
    SYSCALL(munmap, file, offset);
    long result = SYSCALL(mprotect, part, bytes, PROT_READ | PROT_WRITE);
    if (result < 0)
        SYSCALL(munmap, part, bytes);
    return result < 0 ? result : part;
}

int memory_wipe_on_fork(void)
{
    return (int)SYSCALL(madvise, &agent_state, AGENT_BYTES - AGENT_STATE_OFFSET, MADV_WIPEONFORK);
}

/* A stack is never unmapped, since only its thread could stop using it; a later one inherits it. */
long memory_take_altstack(int32_t tid, bool locked)
{
    long pid = SYSCALL(getpid);
    uint32_t count = agent_state.altstack_count;
    count = count < AGENT_MAX_THREADS ? count : AGENT_MAX_THREADS;
    for (uint32_t i = 0; i < count; i++)
        if (agent_state.altstacks[i].tid == tid)
            return (long)agent_state.altstacks[i].base;
    for (uint32_t i = 0; i < count && i < ALTSTACK_REUSE_TRIES; i++) {
        struct altstack *stack = &agent_state.altstacks[agent_state.altstack_cursor++ % count];
        int32_t owner = stack->tid;
        if (owner && SYSCALL(tgkill, pid, owner, 0) == -ESRCH &&
            atomic_compare_exchange_strong(&stack->tid, &owner, tid))
            return (long)stack->base;
    }
    if (count == AGENT_MAX_THREADS)
        return -ENOMEM;
    long guard = memory_map(PAGE_MAX_BYTES + ALTSTACK_MAPPING_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, locked);
    if (guard < 0)
        return guard;
    SYSCALL(mprotect, guard, PAGE_MAX_BYTES, PROT_NONE);
    uint32_t index = agent_state.altstack_count++;
    if (index < AGENT_MAX_THREADS) {
        agent_state.altstacks[index].base = (void *)(guard + PAGE_MAX_BYTES);
        agent_state.altstacks[index].tid = tid;
    }
    return guard + PAGE_MAX_BYTES;
}
