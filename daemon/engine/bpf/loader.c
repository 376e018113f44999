#include "daemon/engine/bpf/loader.h"

#include <errno.h>
#include <sys/resource.h>

#include "common/base/cleanup.h"

#define LOADING_NICENESS (-15)

static int read_symbols(struct loader *loader)
{
    FILE *stream = fopen("/proc/kallsyms", "re");
    int result = stream ? kernel_symbols_read(&loader->symbols, stream) : -errno;
    if (stream)
        fclose(stream);
    if (result == -EPERM)
        return error_set(&loader->error, result,
                         "--kernel needs the addresses in /proc/kallsyms, which are hidden: profd "
                         "needs CAP_SYSLOG, and kernel.kptr_restrict below 2");
    return result < 0 ? error_system(&loader->error, result, "cannot read /proc/kallsyms") : 0;
}

static void *load(void *argument)
{
    struct loader *loader = argument;
    /* Until this is done, a busy target's time is going unsampled. Without the right, no matter. */
    if (loader->has_thread)
        setpriority(PRIO_PROCESS, gettid(), LOADING_NICENESS);
    loader->failure = loader->options.settings.kernel_stacks ? read_symbols(loader) : 0;
    if (!loader->failure)
        loader->failure = probe_create(&loader->options, &loader->probe, &loader->error);
    loader->busy = false;
    return NULL;
}

static void *unload(void *argument)
{
    struct loader *loader = argument;
    probe_destroy(TAKE(loader->probe));
    kernel_symbols_deinit(&loader->symbols);
    loader->busy = false;
    return NULL;
}

static void join(struct loader *loader)
{
    if (loader->has_thread)
        pthread_join(loader->thread, NULL);
    loader->has_thread = false;
}

static void run(struct loader *loader, void *(*work)(void *))
{
    join(loader);
    loader->busy = true;
    loader->has_thread = true;
    if (pthread_create(&loader->thread, NULL, work, loader) != 0) {
        loader->has_thread = false;
        work(loader);
    }
}

void loader_load(struct loader *loader)
{
    run(loader, load);
}

void loader_unload(struct loader *loader)
{
    run(loader, unload);
}

void loader_deinit(struct loader *loader)
{
    join(loader);
    unload(loader);
}
