#include "common/symbols/dwarf_search.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>

#include "common/symbols/dwarf_file.h"

#define NO_SCOPE UINT32_MAX
#define MAX_DEPTH 1000
#define DISCARDED_BELOW 2 /* linkers move the code that they discard to address 0 or 1 */

/* A function, or a call that was inlined into `parent`. */
struct dwarf_scope {
    char *name; /* a copy, since a packaged unit is closed before the next is opened */
    const char *call_file;
    uint32_t call_line, parent;
};

struct dwarf_place {
    uint32_t unit;  /* the serial number of its unit, from 1 */
    uint32_t scope; /* the innermost */
    const char *folder, *file;
    uint32_t line;
};

struct unit {
    struct dwarf_search *search;
    uint32_t serial;
    Dwarf_Files *files;
    size_t unplaced; /* its queries that have no function yet */
    uint64_t base;   /* that its addresses count from */
    bool thorough;   /* look inside types and other functions too */
};

static bool check(struct dwarf_search *search, int64_t result)
{
    if (result < 0 && !search->failure)
        search->failure = dwarf_errmsg(-1);
    return result >= 0;
}

/* Goes through the queries that lie in a DIE's ranges. */
struct coverage {
    struct dwarf_search *search;
    Dwarf_Die *die;
    uint64_t shift;
    ptrdiff_t offset;
    Dwarf_Addr base, end;
    size_t next;
};

static struct dwarf_place *next_covered(struct coverage *coverage)
{
    const query_list *queries = coverage->search->queries;
    while (coverage->next >= queries->count ||
           queries->items[coverage->next].address >= coverage->end) {
        Dwarf_Addr start;
        coverage->offset =
            dwarf_ranges(coverage->die, coverage->offset, &coverage->base, &start, &coverage->end);
        if (!check(coverage->search, coverage->offset) || !coverage->offset)
            return NULL;
        start += coverage->shift;
        coverage->end += coverage->shift;
        coverage->next = start < DISCARDED_BELOW ? queries->count : query_list_from(queries, start);
    }
    return &coverage->search->places[coverage->next++];
}

static const char *name_of(Dwarf_Die *die)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Attribute attribute;
    for (size_t i = 0; i < LENGTH(names); i++)
        if (dwarf_attr_integrate(die, names[i], &attribute))
            return dwarf_formstring(&attribute);
    return NULL;
}

/* Makes the DIE the scope of the queries in it that `parent` had. Its index, or NO_SCOPE. */
static uint32_t claim(struct unit *unit, Dwarf_Die *die, uint32_t parent)
{
    struct dwarf_search *search = unit->search;
    uint32_t index = search->scopes.count;
    struct coverage coverage = {search, die, unit->base};
    for (struct dwarf_place *place; (place = next_covered(&coverage));) {
        if (place->unit != unit->serial || place->scope != parent)
            continue;
        if (index == search->scopes.count) {
            const char *name = name_of(die);
            struct dwarf_scope scope = {name ? strdup(name) : NULL, .parent = parent};
            if (parent != NO_SCOPE && dwarf_hasattr(die, DW_AT_call_file)) {
                scope.call_file =
                    dwarf_filesrc(unit->files, dwarf_file_number(die, DW_AT_call_file), NULL, NULL);
                scope.call_line = dwarf_file_number(die, DW_AT_call_line);
            }
            if (ARRAY_PUSH(&search->scopes, scope) < 0) {
                free(scope.name);
                search->failure = "memory is short";
                return NO_SCOPE;
            }
        }
        place->scope = index;
        unit->unplaced -= parent == NO_SCOPE;
    }
    return index < search->scopes.count ? index : NO_SCOPE;
}

/* Within `scope` it looks for inlined calls, and outside any for functions. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it
static void walk_children(struct unit *unit, Dwarf_Die *parent, uint32_t scope, int depth)
{
    struct dwarf_search *search = unit->search;
    Dwarf_Die die;
    int result = depth < MAX_DEPTH ? dwarf_child(parent, &die) : 1;
    for (; result == 0 && !search->failure; result = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == (scope == NO_SCOPE ? DW_TAG_subprogram : DW_TAG_inlined_subroutine)) {
            uint32_t inner = claim(unit, &die, scope);
            if (inner != NO_SCOPE)
                walk_children(unit, &die, inner, depth + 1);
        }
        bool is_block =
            tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
        if (scope != NO_SCOPE ? is_block
                              : unit->thorough || tag == DW_TAG_namespace || tag == DW_TAG_module)
            walk_children(unit, &die, scope, depth + 1);
        if (scope == NO_SCOPE && !unit->unplaced)
            return;
    }
    check(search, result);
}

static void find_line(Dwarf_Die *unit, uint64_t address, struct dwarf_place *place)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int line;
    if (row && dwarf_lineno(row, &line) == 0) {
        place->file = dwarf_linesrc(row, NULL, NULL);
        place->line = line;
    }
}

static void search_unit(struct dwarf_search *search, Dwarf_CU *handle, Dwarf_Die *die,
                        uint32_t serial)
{
    struct unit unit = {search, serial};
    struct coverage coverage = {search, die};
    Dwarf_Attribute attribute;
    for (struct dwarf_place *place; (place = next_covered(&coverage));) {
        if (place->unit)
            continue;
        if (!unit.unplaced++ && dwarf_hasattr(die, DW_AT_stmt_list) &&
            !check(search, dwarf_getsrcfiles(die, &unit.files, NULL)))
            return;
        place->unit = serial;
        place->folder = dwarf_formstring(dwarf_attr(die, DW_AT_comp_dir, &attribute));
        find_line(die, search->queries->items[place - search->places].address, place);
    }
    uint8_t type;
    uint64_t id;
    Dwarf_Die split;
    if (!unit.unplaced ||
        !check(search, dwarf_cu_info(handle, NULL, &type, NULL, &split, &id, NULL, NULL)))
        return;
    if (type == DW_UT_skeleton) {
        if (!split.addr && !dwarf_package_unit(search->package, die, id, &split, &unit.base)) {
            search->lacks_split_unit = true;
            unit.base = 0;
        } else {
            die = &split;
        }
    }
    /* Most functions are at the top; only those of local classes and lambdas lie deeper. */
    walk_children(&unit, die, NO_SCOPE, 0);
    unit.thorough = true;
    if (unit.unplaced)
        walk_children(&unit, die, NO_SCOPE, 0);
}

const char *dwarf_search_run(struct dwarf_search *search, Dwarf *dwarf,
                             struct dwarf_package *package, const query_list *queries)
{
    *search =
        (struct dwarf_search){queries, package, calloc(queries->count + 1, sizeof *search->places)};
    if (!search->places)
        return search->failure = "memory is short";
    for (size_t i = 0; i < queries->count; i++)
        search->places[i].scope = NO_SCOPE;
    Dwarf_CU *unit = NULL;
    for (uint32_t serial = 1; !search->failure; serial++) {
        Dwarf_Die die;
        uint8_t type;
        int result = dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL);
        if (!check(search, result) || result > 0)
            break;
        if (!die.addr)
            search->failure = "a unit is of an unknown version";
        else if (type == DW_UT_compile || type == DW_UT_skeleton)
            search_unit(search, unit, &die, serial);
    }
    return search->failure;
}

void dwarf_search_deinit(struct dwarf_search *search)
{
    free(search->places);
    ARRAY_EACH (scope, &search->scopes)
        free(scope->name);
    ARRAY_FREE(&search->scopes);
}

static void add_in_folder(struct name_cache *names, struct name_answer answer, const char *folder)
{
    char path[2 * PATH_MAX];
    /* libdw has put the folder before the files that lie directly in it. */
    size_t bytes = folder ? strlen(folder) : 0;
    if (answer.file && answer.file[0] != '/' && bytes &&
        (strncmp(answer.file, folder, bytes) != 0 || answer.file[bytes] != '/')) {
        snprintf(path, sizeof path, "%s/%s", folder, answer.file);
        answer.file = path;
    }
    name_cache_add(names, answer);
}

void dwarf_search_answer(const struct dwarf_search *search, size_t index, struct name_cache *names)
{
    const struct query *query = &search->queries->items[index];
    const struct dwarf_place *place = &search->places[index];
    struct name_answer answer = {query->address, query->start, NULL,
                                 place->file,    place->line,  .from_source = true};
    const struct dwarf_scope *scope =
        place->scope == NO_SCOPE ? NULL : &search->scopes.items[place->scope];
    for (; scope && scope->parent != NO_SCOPE; scope = &search->scopes.items[scope->parent]) {
        answer.symbol = scope->name;
        if (answer.symbol)
            add_in_folder(names, answer, place->folder);
        answer.file = scope->call_file;
        answer.line = scope->call_line;
    }
    answer.from_source = !query->symbol;
    answer.symbol = query->symbol ?: scope ? scope->name : NULL;
    add_in_folder(names, answer, place->folder);
}
