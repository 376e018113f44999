/* A module's parts, for the other files of common/symbols. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/symbols/module.h"
#include "common/symbols/name_cache.h"
#include "common/symbols/unwind_data.h"

struct module {
    char *path;
    struct elf_file file;
    struct elf_dynamic dynamic;

    pthread_mutex_t rows_lock;
    _Atomic(const struct unwind_table *) rows; /* once set, `unwind` is read-only */
    struct unwind_data unwind;

    pthread_mutex_t names_lock;
    struct name_cache names;
    atomic_size_t names_bytes;
};
