/* Usage: masked open|blocked
 * Works with every signal unblocked, or blocked. Each step switches to the other state, which it
 * names. It imports no sigaction, so a SIGPROF without a handler kills it. */
#include "tests/workloads/workload.h"

FRAME static void while_blocked(void)
{
    spin_while_undisturbed();
}

FRAME static void while_open(void)
{
    spin_while_undisturbed();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    bool blocked = in_mode(argv, "blocked");
    mask_all_signals(blocked ? SIG_BLOCK : SIG_UNBLOCK);
    say("ready");
    for (;;) {
        (blocked ? while_blocked : while_open)();
        if (!await_step())
            return succeed();
        blocked = !blocked;
        mask_all_signals(blocked ? SIG_BLOCK : SIG_UNBLOCK);
        say(blocked ? "blocked" : "open");
    }
}
