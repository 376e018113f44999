/* Replaces the words through which the program reaches its allocator.
 *
 * The daemon's list is some moments old. So each word is swapped only if it still has the expected
 * value, and one in a library that can be unloaded only under the loader's lock. What is skipped
 * is on the daemon's next list. */
#include <link.h>
#include <sys/mman.h>

#include "daemon/agent/heap.h"
#include "daemon/agent/readable.h"

enum {
    LOCK_TRIES = 16,
    LOCK_PAUSE_NS = 10000,
    MAX_LIBRARIES = 1 << 16,
};

/* The start of glibc's recursive mutex. In a program without threads, older versions only count. */
struct loader_lock {
    _Atomic uint32_t word, count;
};

static void unlock(struct loader_lock *lock)
{
    if (atomic_exchange(&lock->word, 0) > 1)
        SYSCALL(futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
}

/* It gives up soon, since the holder may be the very thread that this call has interrupted. */
static bool try_lock(struct loader_lock *lock)
{
    for (int i = 0; lock && i < LOCK_TRIES; i++) {
        uint32_t open = 0;
        if (atomic_compare_exchange_strong(&lock->word, &open, 1)) {
            if (!lock->count)
                return true;
            unlock(lock);
        }
        struct timespec pause = {0, LOCK_PAUSE_NS};
        SYSCALL(ppoll, NULL, 0, &pause, NULL, 8);
    }
    return false;
}

static bool is_loaded(const struct heap_patch *patch)
{
    const struct link_map *map = ((const struct r_debug *)heap_state.settings.debug)->r_map;
    for (int i = 0; map && i < MAX_LIBRARIES; map = map->l_next, i++)
        if ((uintptr_t)map == patch->link_map)
            return (uintptr_t)map->l_ld == patch->dynamic;
    return false;
}

/* The kernel ors nothing into the word, atomically. */
static bool is_writable(uint64_t address)
{
    uint32_t nobody = 0;
    return SYSCALL(futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

static void seal(const struct heap_patch *opened)
{
    if (opened)
        SYSCALL(mprotect, opened->sealed_start, opened->sealed_bytes, opened->protection);
}

void heap_apply_patches(void)
{
    const struct heap_shared *shared = heap_state.shared;
    struct loader_lock *lock = (void *)heap_state.settings.loader_lock;
    bool tried = false, locked = false;
    const struct heap_patch *opened = NULL;
    for (uint32_t i = 0; i < shared->patch_count && i < HEAP_MAX_PATCHES; i++) {
        const struct heap_patch *patch = &shared->patches[i];
        if (patch->link_map && !tried) {
            tried = true;
            locked = try_lock(lock);
        }
        _Atomic uint64_t *word = (void *)patch->address;
        uint64_t from = patch->from;
        if ((patch->link_map && !(locked && is_loaded(patch))) || !is_readable(patch->address) ||
            *word != from)
            continue;
        if (!is_writable(patch->address)) {
            seal(opened);
            opened = NULL;
            if (!patch->sealed_bytes || SYSCALL(mprotect, patch->sealed_start, patch->sealed_bytes,
                                                patch->protection | PROT_WRITE) < 0)
                continue;
            opened = patch;
        }
        atomic_compare_exchange_strong(word, &from, patch->to);
    }
    seal(opened);
    if (locked)
        unlock(lock);
}
