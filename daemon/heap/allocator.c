#include "daemon/heap/allocator.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/symbols/module_layout.h"

#define AS_NAME(name, shape) #name,
static const char *const FUNCTION_NAMES[] = {HEAP_FUNCTIONS(AS_NAME)};

struct reading {
    struct allocator *allocator;
    const struct module *module;
    bool is_checker;    /* a sanitizer, or a debugging allocator */
    bool new_is_malloc; /* a block from its malloc may be given to its operator delete */
    bool has_indirect_free;
    int failure;
};

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

static void read_export(void *context, const struct module_export *export)
{
    static const char *const checkers[] = {"__sanitizer_print_stack_trace", NULL};
    static const char *const plain[] = {"mallctl", "tc_malloc", "mi_malloc", NULL};
    struct reading *reading = context;
    struct allocator *allocator = reading->allocator;
    reading->is_checker |= is_one_of(export->name, checkers);
    reading->new_is_malloc |= is_one_of(export->name, plain);
    allocator->is_glibc |= strcmp(export->name, "gnu_get_libc_version") == 0;
    for (int i = 0; i < HEAP_FUNCTION_COUNT; i++) {
        if (strcmp(export->name, FUNCTION_NAMES[i]) != 0)
            continue;
        if (ELF64_ST_TYPE(export->symbol->st_info) == STT_FUNC)
            allocator->real[i] = allocator->bias + export->symbol->st_value;
        else
            reading->has_indirect_free |= i == HEAP_free || i == HEAP_realloc;
    }
}

static void list_symbol(void *context, const struct module_export *export)
{
    struct reading *reading = context;
    struct allocator *allocator = reading->allocator;
    struct allocator_symbol symbol = {.patch.address = allocator->bias + export->entry_address +
                                                       offsetof(Elf64_Sym, st_value)};
    while (symbol.function < HEAP_FUNCTION_COUNT &&
           allocator->real[symbol.function] != allocator->bias + export->symbol->st_value)
        symbol.function++;
    if (symbol.function == HEAP_FUNCTION_COUNT ||
        ELF64_ST_TYPE(export->symbol->st_info) != STT_FUNC)
        return;
    /* The whole segment, so that its mapping is not split. */
    const Elf64_Phdr *segment;
    for (size_t i = 0; (segment = module_segment(reading->module, i)); i++) {
        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W ||
            export->entry_address - segment->p_vaddr >= segment->p_filesz)
            continue;
        uint64_t start = allocator->bias + segment->p_vaddr;
        symbol.patch.sealed_start = start & -(uint64_t)getpagesize();
        symbol.patch.sealed_bytes = start + segment->p_filesz - symbol.patch.sealed_start;
        symbol.patch.protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    reading->failure = reading->failure ?: ARRAY_PUSH(&allocator->symbols, symbol);
}

/* The C library's other functions, such as strdup, are callers like any. */
static void find_inner_code(struct allocator *allocator, const struct module *module)
{
    if (module_find_export(module, "__libc_start_main").st_shndx)
        return;
    const Elf64_Phdr *segment;
    for (size_t i = 0; (segment = module_segment(module, i)); i++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            allocator->inner_start = allocator->inner_start ?: allocator->bias + segment->p_vaddr;
            allocator->inner_bytes =
                allocator->bias + segment->p_vaddr + segment->p_memsz - allocator->inner_start;
        }
    }
}

/* These end in a tail call through the GOT. There they are counted, with the program as the caller.
 */
static void leave_out_forwarders(struct allocator *allocator, const struct module *module)
{
    if (allocator->is_glibc)
        allocator->real[HEAP_reallocarray] = 0;
    if (module_find_export(module, "tc_valloc").st_shndx)
        allocator->real[HEAP_valloc] = allocator->real[HEAP_pvalloc] = 0;
}

/* A sampled operator new is served by malloc, which throws nothing. */
static void leave_out_new(struct allocator *allocator, bool new_is_malloc)
{
    for (int i = 0; i < HEAP_FUNCTION_COUNT; i++) {
        enum heap_shape shape = heap_shape_of(i);
        if (allocator->real[i] && (shape == SHAPE_NEW || shape == SHAPE_NEW_ALIGNED) &&
            !(new_is_malloc && allocator->real[HEAP_memalign])) {
            allocator->real[i] = 0;
            allocator->hides_new = true;
        }
    }
}

/* Names for one function share one hook, so that pointers to them stay equal. */
static void leave_out_aliases(struct allocator *allocator)
{
    for (int i = 0; i < HEAP_FUNCTION_COUNT; i++)
        for (int j = 0; j < i; j++)
            if (allocator->real[j] == allocator->real[i])
                allocator->real[i] = 0;
}

static int read_allocator(const struct library *library, struct allocator *allocator,
                          struct error *error)
{
    const char *name = basename(module_path(library->module));
    struct reading reading = {allocator, library->module};
    allocator->bias = library->bias;
    snprintf(allocator->name, sizeof allocator->name, "%s", name);
    module_visit_exports(library->module, read_export, &reading);
    if (reading.is_checker)
        return error_set(error, -ENOEXEC,
                         "it allocates through a sanitizer, %s, which has a leak report of its own",
                         name);
    if (!allocator->real[HEAP_malloc] || !allocator->real[HEAP_free] ||
        !allocator->real[HEAP_realloc] || reading.has_indirect_free)
        return error_set(error, -ENOEXEC,
                         "its allocator, %s, does not define malloc, realloc and free as plain "
                         "functions",
                         name);
    find_inner_code(allocator, library->module);
    leave_out_forwarders(allocator, library->module);
    leave_out_new(allocator, reading.new_is_malloc && !strstr(name, "debug"));
    leave_out_aliases(allocator);
    module_visit_exports(library->module, list_symbol, &reading);
    return reading.failure ? error_system(error, reading.failure, "cannot list its symbols") : 0;
}

int allocator_find(const struct libraries *libraries, struct allocator *allocator,
                   struct error *error)
{
    allocator_deinit(allocator);
    ARRAY_EACH (library, libraries) {
        if (!module_find_export(library->module, "malloc").st_shndx)
            continue;
        if (library != libraries->items)
            return read_allocator(library, allocator, error);
        return error_set(error, -ENOEXEC,
                         "its allocator is linked into the program, which calls it directly; link "
                         "the allocator as a shared library");
    }
    return -EAGAIN;
}

void allocator_deinit(struct allocator *allocator)
{
    ARRAY_FREE(&allocator->symbols);
    *allocator = (struct allocator){0};
}
