/* Usage: plugins LIBRARY...
 * Works in the first library's `plugin_run`. Each step unloads it and goes on in the next. Before
 * it says "ready", each time, it reports that function's `address` and its own `cpu_ns`. */
#include <dlfcn.h>

#include "tests/workloads/workload.h"

int main(int argc, char **argv)
{
    bool more = true;
    for (int i = 1; i < argc && more; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        CHECK(library);
        void (*run)(uint64_t) = dlsym(library, "plugin_run");
        CHECK(run);
        report("address", (long long)run);
        report("cpu_ns", now_ns(CLOCK_THREAD_CPUTIME_ID));
        say("ready");
        while (undisturbed())
            run(1000000);
        more = await_step();
        CHECK(dlclose(library) == 0);
    }
    return succeed();
}
