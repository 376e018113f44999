/* Finds the lines and the inlined calls of a batch of addresses. Only the compilation units that
 * hold one of them are read, each once. The text that it finds belongs to the Dwarf. */
#pragma once

#include <elfutils/libdw.h>

#include "common/symbols/name_cache.h"
#include "common/symbols/query.h"

struct dwarf_search {
    const query_list *queries;
    struct dwarf_place *places; /* one for each query */
    ARRAY(struct dwarf_scope) scopes;
    const char *failure;
    bool lacks_split_unit; /* a .dwo file was not found, or is of another build */
};

/* NULL, or what is damaged; then nothing that was found may be used. Deinit in both cases. */
const char *dwarf_search_run(struct dwarf_search *search, Dwarf *dwarf, const query_list *queries);
void dwarf_search_deinit(struct dwarf_search *search);

/* Adds a query's entries. Its own symbol, if it has one, names the physical function. */
void dwarf_search_answer(const struct dwarf_search *search, size_t index, struct name_cache *names);
