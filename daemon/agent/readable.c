#include "daemon/agent/readable.h"

#include "daemon/agent/state.h"

/* The kernel reads the new mask before it rejects the operation, so nothing changes. */
bool is_readable(uint64_t address)
{
    return address && !agent_lasting.notice.no_syscalls &&
           SYSCALL(rt_sigprocmask, -1, address, NULL, 8) == -EINVAL;
}

bool reach_by_asking(struct walk_memory *memory, uint64_t address)
{
    if (!is_readable(address))
        return false;
    memory->low = address & -PAGE_MIN_BYTES;
    memory->high = (address + 8 + PAGE_MIN_BYTES - 1) & -PAGE_MIN_BYTES;
    return true;
}

uint64_t readable_end(uint64_t sp)
{
    uint64_t end = sp;
    while (end - sp < FOREIGN_STACK_COPY_BYTES && is_readable(end))
        end = (end & -PAGE_MIN_BYTES) + PAGE_MIN_BYTES;
    return end;
}
