/* Names a batch of one module's addresses, from every source that it has. */
#pragma once

#include "common/symbols/module_private.h"
#include "common/symbols/naming.h"
#include "common/symbols/query.h"

/* Each depth adds to the one before. */
enum resolver_depth {
    RESOLVE_OWN_TABLES, /* by this project's own readers, and opens nothing: safe in the daemon */
    RESOLVE_DEMANGLED,
    RESOLVE_DEBUG_FILES,
    RESOLVE_DWARF,
};

struct resolver_job {
    struct module *module; /* with its rows loaded */
    query_list queries;
    int download; /* a debug file from debuginfod, or a negative errno */
    enum resolver_depth depth;
    struct blob answers; /* a packed name_cache; empty if memory ran out */
};

/* The answers, packed. */
struct blob resolver_run(struct resolver_job *job, const struct naming_options *options);

/* Whether a debug file would add names, and none is at hand under the system's directory. */
bool resolver_wants_download(const struct module *module, const struct naming_options *options);
