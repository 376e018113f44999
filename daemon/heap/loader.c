#include "daemon/heap/loader.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "common/symbols/module_layout.h"

enum {
    MAX_LIBRARIES = 8192,
    MAX_NAMESPACES = 16,
    GLOBALS_MAX_BYTES = 8192
};

static const struct mapping *mapping_with_bias(const struct address_space *space, uint64_t bias)
{
    ARRAY_EACH (mapping, &space->mappings)
        if (mapping->has_elf && mapping->bias == bias)
            return mapping;
    return NULL;
}

static bool is_recursive_mutex(const uint64_t *words)
{
    pthread_mutex_t mutex;
    memcpy(&mutex, words, sizeof mutex);
    return mutex.__data.__kind == PTHREAD_MUTEX_RECURSIVE;
}

/* Where it lies in glibc's globals differs between versions. But it follows the number of
 * namespaces, and is the first of two such mutexes in a row. */
static uint64_t find_lock(const struct process *process, const struct mapping *mapping)
{
    Elf64_Sym globals = module_find_export(mapping->image->module, "_rtld_global");
    uint64_t words[GLOBALS_MAX_BYTES / 8], address = mapping->bias + globals.st_value;
    size_t count = MIN(globals.st_size, sizeof words) / 8,
           mutex_words = sizeof(pthread_mutex_t) / 8;
    if (!process_peek(process, address, words, count * 8))
        return 0;
    for (size_t i = 1; i + 2 * mutex_words <= count; i++)
        if (words[i - 1] - 1 < MAX_NAMESPACES && is_recursive_mutex(words + i) &&
            is_recursive_mutex(words + i + mutex_words))
            return address + i * 8;
    return 0;
}

int loader_find(const struct process *process, struct loader *loader, struct error *error)
{
    /* Without an interpreter, the program is static, or is the loader itself. */
    uint64_t base = procfs_auxv(process->view, AT_BASE);
    const struct mapping *mapping = base ? mapping_with_bias(process->space, base)
                                         : address_space_find(process->space, process->entry_point);
    if (!mapping || !mapping->has_elf)
        return error_set(error, -ENOEXEC, "its %s cannot be read",
                         base ? "loader" : "program file");
    const struct module *module = mapping->image->module;
    uint64_t debug = module_find_export(module, "_r_debug").st_value;
    uint64_t pointer = debug ? 0 : module_find_export(module, "_dl_debug_addr").st_value;
    if (!debug && !pointer && base)
        return error_set(error, -ENOEXEC, "its loader, %s, is neither glibc's nor musl's",
                         module_path(module));
    if (!debug && !pointer)
        return error_set(error, -ENOEXEC, "%s",
                         module_is_go(module)
                             ? "it is a Go program, which has an allocator of its own; Go's "
                               "runtime/pprof profiles that one"
                             : "it is statically linked, so it calls its allocator directly; link "
                               "it dynamically");
    *loader = (struct loader){mapping->bias, mapping->bias + debug, .is_musl = pointer != 0};
    if (pointer)
        process_peek(process, mapping->bias + pointer, &loader->debug, sizeof loader->debug);
    struct r_debug state;
    if (!process_peek(process, loader->debug, &state, sizeof state) || !state.r_map)
        return -EAGAIN;
    loader->lock = find_lock(process, mapping);
    return 0;
}

static const struct module *module_of(const struct process *process, const struct link_map *map)
{
    const struct mapping *mapping = mapping_with_bias(process->space, map->l_addr);
    const Elf64_Phdr *segment;
    for (size_t i = 0; mapping && (segment = module_segment(mapping->image->module, i)); i++)
        if (segment->p_type == PT_DYNAMIC && map->l_addr + segment->p_vaddr == (uintptr_t)map->l_ld)
            return mapping->image->module;
    return NULL;
}

/* Returns whether every library has a mapping on record. */
static bool read_list(const struct loader *loader, const struct process *process,
                      struct libraries *libraries)
{
    struct r_debug before = {0}, after = {0};
    struct link_map map;
    bool known = true, lasting = true; /* the loader is among those that came with the program */
    libraries->count = 0;
    process_peek(process, loader->debug, &before, sizeof before);
    uint64_t address = (uintptr_t)before.r_map;
    for (int i = 0;
         address && i < MAX_LIBRARIES && process_peek(process, address, &map, sizeof map);
         i++, address = (uintptr_t)map.l_next) {
        struct library library = {module_of(process, &map), map.l_addr, address,
                                  (uintptr_t)map.l_ld, lasting || loader->is_musl};
        known &= library.module && ARRAY_PUSH(libraries, library) == 0;
        lasting &= map.l_addr != loader->bias;
    }
    libraries->settled = !address && !lasting &&
                         process_peek(process, loader->debug, &after, sizeof after) &&
                         before.r_state == RT_CONSISTENT && after.r_state == RT_CONSISTENT;
    /* musl has no lock to take. It does unload a library that fails to load. */
    if (loader->is_musl && !libraries->settled)
        libraries->count = 0;
    return known;
}

void loader_list(const struct loader *loader, struct process *process, struct libraries *libraries)
{
    libraries->partial = false;
    if (read_list(loader, process, libraries))
        return;
    bool fresh = process_refresh(process);
    if (read_list(loader, process, libraries))
        return;
    /* A library without code has no such mapping, and calls nothing. */
    libraries->settled &= fresh;
    ARRAY_EACH (mapping, &process->space->mappings)
        libraries->partial |=
            mapping->image && !mapping->image->module && strstr(mapping->image->path, ".so");
}

void libraries_deinit(struct libraries *libraries)
{
    ARRAY_FREE(libraries);
}
