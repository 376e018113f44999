/* Usage: against_libunwind TID COUNT
 * Stops a running thread COUNT times, and has libunwind walk its stack from the files' own unwind
 * data. Prints how the walker compared: its `whole` stacks, and those `agreeing` frame for frame.
 * Where libunwind met code without unwind data, and `guessed`, only the frames up to there count.
 */
#include <libunwind-ptrace.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "tests/oracle/tracee.h"

#define PAUSE_US 1000
#define MAX_SHOWN 5

struct reference {
    unw_addr_space_t space;
    void *context;
    uint64_t addresses[STACK_MAX_FRAMES];
    size_t count;
    size_t described; /* the frames up to the first that has no unwind data */
    bool guessed;     /* there is such a frame */
};

static void walk_with_libunwind(struct reference *reference)
{
    unw_cursor_t cursor;
    REQUIRE(unw_init_remote(&cursor, reference->space, reference->context) == 0);
    reference->count = reference->described = 0;
    reference->guessed = false;
    do {
        unw_word_t pc;
        unw_proc_info_t info;
        REQUIRE(unw_get_reg(&cursor, UNW_REG_IP, &pc) == 0);
        uint64_t address = pc - (reference->count > 0);
        reference->addresses[reference->count++] = address;
        reference->described += !reference->guessed;
        reference->guessed =
            reference->guessed ||
            unw_get_proc_info_by_ip(reference->space, address, &info, reference->context) != 0;
    } while (reference->count < STACK_MAX_FRAMES && unw_step(&cursor) > 0);
}

/* Stops it, passing on any signals that come first. */
static void interrupt(pid_t tid)
{
    int status;
    REQUIRE(ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0);
    while (waitpid(tid, &status, __WALL) == tid && status >> 16 != PTRACE_EVENT_STOP)
        REQUIRE(WIFSTOPPED(status) && ptrace(PTRACE_CONT, tid, 0, WSTOPSIG(status)) == 0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    pid_t tid = (pid_t)strtol(argv[1], NULL, 10);
    long count = strtol(argv[2], NULL, 10), whole = 0, agreeing = 0, guessed = 0, shown = 0;
    uint32_t deepest = 0;
    static struct reference reference;
    reference.space = unw_create_addr_space(&_UPT_accessors, 0);
    reference.context = _UPT_create(tid);
    REQUIRE(reference.space && reference.context && ptrace(PTRACE_SEIZE, tid, 0, 0) == 0);
    unw_set_caching_policy(reference.space, UNW_CACHE_GLOBAL);
    struct tracee *tracee = tracee_create(tid);
    const struct stack *stack = &tracee->stack;

    for (long i = 0; i < count; i++) {
        interrupt(tid);
        tracee_read_maps(tracee);
        tracee_read_registers(tracee);
        tracee_walk(tracee);
        walk_with_libunwind(&reference);
        REQUIRE(ptrace(PTRACE_CONT, tid, 0, 0) == 0);

        size_t shared = 0;
        while (shared < stack->count && shared < reference.count &&
               stack->addresses[shared] == reference.addresses[shared])
            shared++;
        whole += stack->cut == LOSS_NONE;
        bool agrees = reference.guessed ? shared >= reference.described
                                        : shared == stack->count && shared == reference.count;
        agreeing += agrees;
        guessed += reference.guessed;
        deepest = stack->count > deepest ? stack->count : deepest;
        if ((!agrees || stack->cut != LOSS_NONE) && shown++ < MAX_SHOWN) {
            tracee_print(tracee, "walker", stack->addresses, stack->count);
            tracee_print(tracee, "libunwind", reference.addresses, reference.count);
        }
        usleep(PAUSE_US);
    }
    printf("whole=%ld agreeing=%ld guessed=%ld deepest=%u\n", whole, agreeing, guessed, deepest);
    return 0;
}
