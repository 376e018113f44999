/* Finds the lines and the inlined calls of a batch of addresses. Only the compilation units that
 * hold one of them are read, each once. The paths that it finds belong to the Dwarf. */
#pragma once

#include <elfutils/libdw.h>

#include "common/symbols/dwarf_package.h"
#include "common/symbols/name_cache.h"
#include "common/symbols/query.h"

struct dwarf_search {
    const query_list *queries;
    struct dwarf_package *package;
    struct dwarf_place *places; /* one for each query */
    ARRAY(struct dwarf_scope) scopes;
    const char *failure;
    bool lacks_split_unit; /* one was in no .dwo file or package of this build */
};

/* NULL, or what is damaged; then nothing that was found may be used. Deinit in both cases. */
const char *dwarf_search_run(struct dwarf_search *search, Dwarf *dwarf,
                             struct dwarf_package *package, const query_list *queries);
void dwarf_search_deinit(struct dwarf_search *search);

/* Adds a query's entries. Its own symbol, if it has one, names the physical function. */
void dwarf_search_answer(const struct dwarf_search *search, size_t index, struct name_cache *names);
