#include "common/symbols/module.h"

#include <errno.h>
#include <unistd.h>

#include "common/base/cleanup.h"
#include "common/symbols/go_table.h"
#include "common/symbols/module_private.h"
#include "common/symbols/safe_open.h"

size_t module_path_bytes(const char *path)
{
    size_t bytes = strlen(path), mark = strlen(" (deleted)");
    return bytes > mark && strcmp(path + bytes - mark, " (deleted)") == 0 ? bytes - mark : bytes;
}

/* Takes `file`. */
static int create(struct elf_file *file, const char *path, struct module **created,
                  struct error *error)
{
    struct module *module = malloc(sizeof *module);
    if (!module) {
        elf_file_close(file);
        return error_system(error, -ENOMEM, "cannot read %s", path);
    }
    *module = (struct module){
        .path = strndup(path, module_path_bytes(path)),
        .root = SAFE_OPEN_OWN_ROOT,
        .file = *file,
        .rows_lock = PTHREAD_MUTEX_INITIALIZER,
        .names_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!module->path || elf_dynamic_init(&module->dynamic, &module->file) < 0) {
        module_destroy(module);
        return error_system(error, -ENOMEM, "cannot read %s", path);
    }
    *created = module;
    return 0;
}

int module_open(int fd, const char *path, struct module **module, struct error *error)
{
    struct elf_file file;
    int result = elf_file_open(&file, fd, path, error);
    return result < 0 ? result : create(&file, path, module, error);
}

int module_open_memory(const void *image, size_t bytes, const char *path, struct module **module,
                       struct error *error)
{
    struct blob copy = {malloc(bytes ?: 1), bytes};
    if (!copy.data)
        return error_system(error, -ENOMEM, "cannot read %s", path);
    memcpy(copy.data, image, bytes);
    struct elf_file file;
    int result = elf_file_open_image(&file, copy, path, error);
    return result < 0 ? result : create(&file, path, module, error);
}

static void finish_filler(struct module *module, bool wanted)
{
    struct module_filler *filler = TAKE(module->filler);
    if (filler)
        filler->finish(filler, wanted);
}

void module_destroy(struct module *module)
{
    if (!module)
        return;
    finish_filler(module, false);
    ARRAY_EACH (names, &module->names)
        name_cache_deinit(&names->cache);
    ARRAY_FREE(&module->names);
    download_release(module->download);
    cleanup_close(&module->root);
    unwind_data_deinit(&module->unwind);
    elf_dynamic_deinit(&module->dynamic);
    elf_file_close(&module->file);
    free(module->path);
    free(module);
}

void module_set_root(struct module *module, int root)
{
    module->root = root;
}

void module_set_filler(struct module *module, struct module_filler *filler)
{
    module->filler = filler;
}

const char *module_path(const struct module *module)
{
    return module->path;
}

const char *module_build_id(const struct module *module)
{
    return module->file.build_id;
}

/* lld and mold let segments share a page of the file, so only executable ones are considered. */
bool module_bias(const struct module *module, uint64_t start, uint64_t file_offset, uint64_t *bias)
{
    uint64_t page_mask = -(uint64_t)getpagesize();
    ARRAY_EACH (segment, &module->file.segments) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            file_offset >= (segment->p_offset & page_mask) &&
            file_offset < segment->p_offset + segment->p_filesz) {
            *bias = start - (segment->p_vaddr + file_offset - segment->p_offset);
            return true;
        }
    }
    return false;
}

/* A debug file has lost the offsets of its segments. Linkers put each at the first place after the
 * one before that its alignment allows, which gives them back as long as those have no .bss. */
bool module_code_shift(const struct module *module, uint64_t *shift)
{
    bool found = false, end_is_known = true;
    uint64_t end = 0;
    ARRAY_EACH (segment, &module->file.segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        bool is_whole = segment->p_filesz == segment->p_memsz;
        uint64_t offset =
            is_whole ? segment->p_offset : end + (segment->p_vaddr - end) % (segment->p_align ?: 1);
        if (segment->p_flags & PF_X) {
            if (!(is_whole || end_is_known) || (found && *shift != segment->p_vaddr - offset))
                return false;
            *shift = segment->p_vaddr - offset;
            found = true;
        }
        end = offset + segment->p_memsz;
        end_is_known &= !(segment->p_flags & PF_W);
    }
    return found;
}

const char *module_soname(const struct module *module)
{
    return module->dynamic.soname ?: "";
}

const char *module_needed(const struct module *module, size_t index)
{
    return index < module->dynamic.needed.count ? module->dynamic.needed.items[index] : NULL;
}

bool module_is_static(const struct module *module)
{
    return !module->dynamic.needed.count && !elf_file_segment(&module->file, PT_INTERP);
}

bool module_is_go(const struct module *module)
{
    return go_table_is_expected(&module->file);
}

bool module_imports(struct module *module, const char *const *names)
{
    return elf_dynamic_imports(&module->dynamic, names);
}

void module_load_rows(struct module *module)
{
    /* A header, an index of one entry with its padding, and one ROW_NONE. */
    static const union {
        struct unwind_table table;
        uint32_t words[8];
    } empty = {.words = {[3] = 1, [4] = 1}};

    pthread_mutex_lock(&module->rows_lock);
    if (!module->rows) {
        finish_filler(module, true);
        if (!elf_file_is_rewritten(&module->file))
            unwind_data_init(&module->unwind, &module->file, &module->dynamic);
        module->rows = module->unwind.table ?: &empty.table;
    }
    pthread_mutex_unlock(&module->rows_lock);
}

const struct unwind_table *module_rows(const struct module *module)
{
    return module->rows;
}

size_t module_bytes(const struct module *module)
{
    const struct elf_file *file = &module->file;
    return sizeof *module + (file->image ? file->bytes : 0) + file->section_names.bytes +
           file->sections.capacity * sizeof *file->sections.items +
           (module->rows ? unwind_data_bytes(&module->unwind) : 0);
}
