#include "common/symbols/resolver.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/symbols/dwarf_file.h"
#include "common/symbols/dwarf_search.h"
#include "common/symbols/go_table.h"
#include "common/symbols/plt.h"

#define MAX_GO_INLINES 200

struct resolution {
    struct resolver_job *job;
    const struct elf_file *file;
    struct debug_search search;
    enum debug_origin origin;
    struct elf_file separate, embedded;
    struct name_cache names;
};

bool resolver_wants_download(const struct module *module, const struct naming_options *options)
{
    const struct elf_file *file = &module->file;
    const char *id = file->build_id;
    if (!*id || debug_file_has_dwarf(file) || go_table_is_expected(file) ||
        (!options->all_lines && elf_symbols_of_section(file, SHT_SYMTAB).entries.bytes))
        return false;
    char path[PATH_MAX];
    snprintf(path, sizeof path, DEBUG_FILE_SYSTEM_DIR "/.build-id/%.2s/%s.debug", id, id + 2);
    return access(path, F_OK) != 0;
}

static void explain_download(struct resolution *resolution, int failure)
{
    struct name_cache *names = &resolution->names;
    if (failure == -EINPROGRESS)
        name_cache_add_note(names, "debuginfod has yet to send some debug files; their names will "
                                   "be in a dump that is taken once it has.");
    else if (failure == -ELIBACC)
        name_cache_add_note(names, "DEBUGINFOD_URLS is set, but libdebuginfod is not installed "
                                   "(package libdebuginfod1).");
    else if (failure != -ENOENT)
        name_cache_add_note(names, "debuginfod failed: %s. Check DEBUGINFOD_URLS.",
                            strerror(-failure));
}

static void find_debug_files(struct resolution *resolution)
{
    const struct debug_search *search = &resolution->search;
    int download = resolution->job->download;
    if (debug_file_has_dwarf(resolution->file))
        return;
    resolution->origin = debug_file_find(search, &resolution->separate);
    if (!resolution->origin && download < 0)
        explain_download(resolution, download);
    else if (!resolution->origin && debug_file_adopt(search, fcntl(download, F_DUPFD_CLOEXEC, 0),
                                                     "from debuginfod", &resolution->separate))
        resolution->origin = DEBUG_FROM_USER;
    if (!resolution->origin)
        debug_file_open_embedded(search, resolution->file, &resolution->embedded);
}

static bool answer_from_go(struct name_cache *names, const struct go_table *table, uint64_t address)
{
    struct go_function function;
    if (!go_table_find(table, address, &function))
        return false;
    struct go_position position = {.caller = address};
    for (int depth = 0; position.caller && depth < MAX_GO_INLINES; depth++) {
        position = go_table_position(table, &function, position.caller);
        name_cache_add(names, (struct name_answer){address, function.start, position.name,
                                                   position.file, position.line, position.name});
    }
    return true;
}

/* Takes the queries that it answers off the list. */
static void search_go(struct resolution *resolution)
{
    query_list *queries = &resolution->job->queries;
    AUTO(go_table_deinit) struct go_table table;
    if (!go_table_init(&table, resolution->file))
        return;
    ARRAY_KEEP(query, queries, !answer_from_go(&resolution->names, &table, query->address));
}

static void search_symbols(struct resolution *resolution)
{
    const struct elf_dynamic *dynamic = &resolution->job->module->dynamic;
    query_list *queries = &resolution->job->queries;
    struct elf_symbols tables[] = {dynamic->symbols,
                                   elf_symbols_of_section(resolution->file, SHT_SYMTAB),
                                   elf_symbols_of_section(&resolution->separate, SHT_SYMTAB),
                                   elf_symbols_of_section(&resolution->embedded, SHT_SYMTAB)};
    if (symbol_search(tables, LENGTH(tables), queries) < 0 ||
        plt_name(dynamic, tables, LENGTH(tables), queries) < 0)
        resolution->names.failure = -ENOMEM;
}

static bool answer_from_dwarf(struct resolution *resolution, const struct elf_file *file)
{
    const query_list *queries = &resolution->job->queries;
    const char *name = basename(resolution->search.path);
    AUTO(dwarf_file_close) struct dwarf_file dwarf;
    AUTO(dwarf_package_deinit) struct dwarf_package package = {&resolution->search, file};
    AUTO(dwarf_search_deinit) struct dwarf_search search = {0};
    const char *failure = dwarf_file_open(&dwarf, file, &resolution->search)
                              ?: dwarf_search_run(&search, dwarf.main.dwarf, &package, queries);
    if (failure) {
        name_cache_add_note(&resolution->names,
                            "The debug information of %s was ignored, so it has no lines or "
                            "inlined calls: %s.",
                            name, failure);
        return false;
    }
    if (search.lacks_split_unit)
        name_cache_add_note(&resolution->names,
                            "Some .dwo files of %s are missing or of another build, so it lacks "
                            "their inlined calls. A %s.dwp beside it would also do.",
                            name, name);
    for (size_t i = 0; i < queries->count; i++)
        dwarf_search_answer(&search, i, &resolution->names);
    return true;
}

/* A distribution's DWARF is compressed, and costs more to read than all the rest of a profile. */
static const struct elf_file *choose_dwarf(const struct resolution *resolution, bool all_lines)
{
    const struct elf_file *file = resolution->origin ? &resolution->separate : resolution->file;
    bool wanted = resolution->job->depth >= RESOLVE_DWARF && resolution->job->queries.count &&
                  (all_lines || resolution->origin != DEBUG_FROM_SYSTEM);
    return wanted && debug_file_has_dwarf(file) ? file : NULL;
}

static void resolve(struct resolution *resolution, const struct naming_options *options)
{
    struct resolver_job *job = resolution->job;
    if (elf_file_is_rewritten(resolution->file)) {
        name_cache_add_note(&resolution->names,
                            "%s was overwritten before its names were read, so they are missing.",
                            resolution->search.path);
    } else {
        if (job->depth >= RESOLVE_DEBUG_FILES)
            find_debug_files(resolution);
        search_go(resolution);
        search_symbols(resolution);
        const struct elf_file *dwarf = choose_dwarf(resolution, options->all_lines);
        if (dwarf && answer_from_dwarf(resolution, dwarf))
            return;
    }
    ARRAY_EACH (query, &job->queries)
        name_cache_add(
            &resolution->names,
            (struct name_answer){query->address, query->start, query->symbol,
                                 .name = job->depth < RESOLVE_DEMANGLED ? query->symbol : NULL});
}

struct blob resolver_run(struct resolver_job *job, const struct naming_options *options)
{
    const struct module *module = job->module;
    struct resolution resolution = {
        .job = job,
        .file = &module->file,
        .search = {module->path, module->file.build_id, .root = module->root,
                   .dirs = options->debug_dirs, .notes = &resolution.names},
        .separate = {.fd = -1},
        .embedded = {.fd = -1},
    };
    AUTO(blob_free) struct blob link;
    debug_search_follow_link(&resolution.search, &module->file, &link);
    resolve(&resolution, options);
    struct blob answers;
    answers.data = (uint8_t *)name_cache_pack(&resolution.names, &answers.bytes);
    name_cache_deinit(&resolution.names);
    elf_file_close(&resolution.separate);
    elf_file_close(&resolution.embedded);
    return answers.data ? answers : (struct blob){0};
}
