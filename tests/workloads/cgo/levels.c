#include "tests/workloads/workload.h"

void callback(void);

FRAME void c_inner(void)
{
    spin(1000000);
}

FRAME void c_outer(void)
{
    callback();
    spin(1000000);
}

FRAME static void *c_thread(void *unused)
{
    for (;;) {
        callback();
        usleep(2000);
    }
    return unused;
}

void c_start_thread(void)
{
    start_thread(c_thread, NULL);
}
