/* A target's dynamic loader, and its list of libraries. All of it is read from the target, while
 * that runs, and so may be wrong or out of date. */
#pragma once

#include "daemon/recording/process.h"

struct loader {
    uint64_t bias;
    uint64_t debug; /* the address of its r_debug */
    uint64_t lock;  /* of the mutex that dlopen and dlclose hold; 0 if it was not found */
    bool is_musl;
};

struct library {
    const struct module *module; /* valid until the process's mappings are read again */
    uint64_t bias, link_map, dynamic;
    bool lasting; /* it is never unloaded */
};

struct libraries {
    struct library *items; /* in the order that symbols are looked up, the program first */
    size_t count, capacity;
    bool settled; /* none was being loaded or unloaded */
    bool partial; /* one is left out, because its file is not known */
};

/* -EAGAIN while the program is being loaded; otherwise a failure says why there is no loader. */
int loader_find(const struct process *process, struct loader *loader, struct error *error);
/* Replaces the list's contents. It may read the process's mappings again. */
void loader_list(const struct loader *loader, struct process *process, struct libraries *libraries);
void libraries_deinit(struct libraries *libraries);
