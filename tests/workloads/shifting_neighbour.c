/* Works on a coroutine's stack, in code that the handler has to copy the stack for, while another
 * thread maps and unmaps the memory just above that stack. */
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/workloads/workload.h"

#define STACK_BYTES (64 << 10)

static char *neighbour;

/* Its rule is a DWARF expression, which rows cannot hold. */
FRAME static void in_coroutine(void)
{
    __asm__ volatile(".cfi_remember_state\n.cfi_escape 0x0f, 2, 0x30, 0x96");
    spin(2000000);
    __asm__ volatile(".cfi_restore_state");
}

static void *shift(void *unused)
{
    for (mask_all_signals(SIG_BLOCK);;)
        for (int protection = PROT_NONE; protection <= PROT_READ; protection++)
            CHECK(mprotect(neighbour, STACK_BYTES, protection) == 0);
    return unused;
}

int main(void)
{
    static ucontext_t caller, coroutine;
    char *stack = mmap(NULL, (size_t)2 * STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(stack != MAP_FAILED);
    neighbour = stack + STACK_BYTES;
    start_thread(shift, NULL);
    for (say("ready"); undisturbed();) {
        CHECK(getcontext(&coroutine) == 0);
        coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
        coroutine.uc_link = &caller;
        makecontext(&coroutine, in_coroutine, 0);
        CHECK(swapcontext(&caller, &coroutine) == 0);
    }
    return succeed();
}
