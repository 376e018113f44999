/* A module's parts, for the other files of common/symbols. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/symbols/download.h"
#include "common/symbols/module.h"
#include "common/symbols/name_cache.h"
#include "common/symbols/unwind_data.h"

/* Users may differ in the debug files that they can read, so each has answers of their own. */
struct module_names {
    uid_t reader;
    int download; /* 0 if they had a file from debuginfod, otherwise why not */
    struct name_cache cache;
};

struct module {
    char *path;
    int root; /* see module_set_root */
    struct elf_file file;
    struct elf_dynamic dynamic;

    pthread_mutex_t rows_lock;
    struct module_filler *filler;
    _Atomic(const struct unwind_table *) rows; /* once set, `unwind` is read-only */
    struct unwind_data unwind;

    pthread_mutex_t names_lock;
    ARRAY(struct module_names) names;
    struct download *download; /* of its debug file, once asked for */
};
