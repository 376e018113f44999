#include "daemon/agent/readable.h"

#include <sys/uio.h>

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

/* Past the end of a coroutine's stack lies memory that another thread may unmap at any moment, so
 * the kernel does the copying. Where a filter denies that, only the page of `sp` is safe. */
size_t readable_copy(void *to, uint64_t from, size_t bytes, uint64_t sp)
{
    if (!is_readable(sp))
        return 0;
    struct iovec local = {to, bytes}, remote = {(void *)from, bytes};
    long copied = SYSCALL(process_vm_readv, SYSCALL(gettid), &local, 1, &remote, 1, 0);
    if (copied > 0)
        return (size_t)copied;
    size_t safe = (sp | (PAGE_MIN_BYTES - 1)) + 1 - from;
    bytes = bytes < safe ? bytes : safe;
    __builtin_memcpy(to, (const void *)from, bytes);
    return bytes;
}
