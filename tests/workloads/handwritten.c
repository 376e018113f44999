/* Usage: handwritten [once]
 * Spends its time in assembly without unwind data, of the kind that codecs have. */
#include "common/abi/arch.h"
#include "tests/workloads/workload.h"
#include ARCH_HEADER(tests/workloads/handwritten)

void kernel(long rounds);

/* Chosen at run time, so that no instruction names it. */
static void (*volatile chosen)(long) = kernel;

FRAME static void encode(long rounds)
{
    chosen(rounds);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    (void)argc;
    if (in_mode(argv, "once")) {
        encode(10);
        return 0;
    }
    say("ready");
    while (undisturbed())
        encode(1000000);
    return succeed();
}
