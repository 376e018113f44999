/* `plugin_run` works in a private function that lies right after the exported `plugin_decoy`.
 * PLUGIN_WORK gives that function another name, and the code stays the same. */
#include "tests/workloads/workload.h"

#ifndef PLUGIN_WORK
#define PLUGIN_WORK private_work
#endif

#define IN_ORDER __attribute__((section(".text.plugin"), aligned(1)))

IN_ORDER int plugin_decoy(int value)
{
    return value + 1;
}

IN_ORDER FRAME static void PLUGIN_WORK(uint64_t rounds)
{
    spin(rounds);
    spin(rounds);
}

void plugin_run(uint64_t rounds)
{
    PLUGIN_WORK(rounds);
    NO_TAIL_CALL();
}
