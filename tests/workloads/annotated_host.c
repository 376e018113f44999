/* Does not use profd.h, but at each step loads two copies of a plugin that does, given as its
 * arguments, and unloads them again. A thread that has used them outlives both. */
#include <dlfcn.h>

#include "tests/workloads/workload.h"

static void call(void *plugin, const char *name)
{
    void (*function)(void) = (void (*)(void))dlsym(plugin, name);
    CHECK(function);
    function();
}

static void *use_plugins(void *arguments)
{
    char **argv = arguments;
    void *first = dlopen(argv[1], RTLD_NOW), *second = dlopen(argv[2], RTLD_NOW);
    CHECK(first && second && first != second);
    call(first, "plugin_enter");
    if (argv[3])
        burn(60 * MILLISECOND_NS);
    call(second, "plugin_leave");
    CHECK(dlclose(first) == 0 && dlclose(second) == 0);
    CHECK(!dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    say("ready");
    while (await_step()) {
        join_thread(start_thread(use_plugins, argv));
        say("done");
    }
    return succeed();
}
