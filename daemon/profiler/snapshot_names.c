#include "daemon/profiler/snapshot_names.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "daemon/recording/jit.h"

int snapshot_names_apply(struct profile *profile, const image_list *images,
                         struct naming_options options, const struct naming_reader *reader)
{
    options.reader = reader;
    AUTO_FREE struct module **modules = calloc(images->count + 1, sizeof *modules);
    if (!modules)
        return -ENOMEM;
    for (size_t i = 0; i < images->count; i++)
        modules[i] = images->items[i]->module;
    int result = naming_apply(profile, modules, &options);
    for (uint32_t i = 0; i < images->count && result == 0; i++)
        if (images->items[i]->jit)
            result = jit_name(images->items[i]->jit, profile, i);
    return result ?: jit_advise_on_interpreters(profile);
}
