/* Does not use profd.h, but at each step loads two copies of a plugin that does, given as its
 * arguments, and unloads them again. A thread that has used them outlives both. With one plugin, it
 * loads that with a libc of its own instead. */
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

static void use_apart(const char *path)
{
    static char own[1 << 12];
    pthread_key_t key;
    CHECK(pthread_key_create(&key, NULL) == 0 && pthread_setspecific(key, own) == 0);
    void *plugin = dlmopen(LM_ID_NEWLM, path, RTLD_NOW);
    CHECK(plugin);
    call(plugin, "plugin_enter");
    CHECK(pthread_getspecific(key) == own);
    for (size_t i = 0; i < sizeof own; i++)
        CHECK(!own[i]);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (argc == 2) {
        use_apart(argv[1]);
        return succeed();
    }
    say("ready");
    while (await_step()) {
        join_thread(start_thread(use_plugins, argv));
        say("done");
    }
    return succeed();
}
