/* Whether one process can be sampled, and how well its functions will be named. */
#include <string.h>

#include "common/base/cleanup.h"
#include "common/symbols/debug_file.h"
#include "common/symbols/module_private.h"
#include "daemon/command/checkup.h"
#include "daemon/profiler/profiler.h"
#include "daemon/recording/module_cache.h"
#include "daemon/target/procfs.h"

enum {
    MAX_NAMED_FILES = 6
};

/* The mapped files that share a shortcoming. */
struct file_list {
    unsigned count;
    struct error names;
};

struct survey {
    unsigned count;
    struct file_list unreadable, stripped, without_unwind_data;
};

static void list_add(struct file_list *list, const char *path)
{
    if (++list->count <= MAX_NAMED_FILES + 1)
        error_set(&list->names, 0, "%s%s%s", list->names.message, list->count > 1 ? ", " : "",
                  list->count > MAX_NAMED_FILES ? "..." : basename(path));
}

static bool has_symbols(const struct module *module)
{
    const struct elf_file *file = &module->file;
    if (elf_file_section(file, ".symtab") || elf_file_section(file, ".gnu_debugdata"))
        return true;
    AUTO(name_cache_deinit) struct name_cache notes = {0};
    AUTO(blob_free) struct blob link = {0};
    struct debug_search search = {module->path, file->build_id, .root = module->root,
                                  .notes = &notes};
    struct elf_file separate;
    debug_search_follow_link(&search, file, &link);
    if (debug_file_find(&search, &separate) == DEBUG_NOT_FOUND)
        return false;
    elf_file_close(&separate);
    return true;
}

static void survey_file(struct survey *survey, const struct module *module, const char *path)
{
    survey->count++;
    if (!module) {
        list_add(&survey->unreadable, path);
        return;
    }
    const struct elf_file *file = &module->file;
    if (module_is_go(module))
        return; /* its own tables have both */
    if (!has_symbols(module))
        list_add(&survey->stripped, path);
    if (!elf_file_segment(file, PT_GNU_EH_FRAME) && !elf_file_section(file, ".eh_frame") &&
        !elf_file_section(file, ".debug_frame"))
        list_add(&survey->without_unwind_data, path);
}

static int survey_process(struct survey *survey, pid_t pid)
{
    AUTO(procfs_text_deinit) struct procfs_text maps = {0};
    AUTO_CLOSE int dir = procfs_open(pid);
    struct module_cache *cache = NULL;
    int result = dir < 0 ? dir : procfs_read(dir, "maps", &maps);
    result = result ?: module_cache_create(&cache);
    struct maps_entry entry;
    uint64_t inode = 0;
    for (char *cursor = maps.items; result == 0 && maps_next(&cursor, &entry);) {
        if (entry.access[2] != 'x' || !entry.inode || entry.inode == inode ||
            strncmp(entry.path, "/memfd:", strlen("/memfd:")) == 0)
            continue;
        inode = entry.inode;
        struct image *image = module_cache_get(cache, dir, &entry);
        survey_file(survey, image ? image->module : NULL, entry.path);
        image_release(image);
    }
    module_cache_destroy(cache);
    return result;
}

static void report_list(struct checkup *checkup, const struct survey *survey,
                        const struct file_list *list, const char *shortcoming, const char *remedy)
{
    if (list->count)
        checkup_report(checkup, "symbols", FINDING_LIMITED, remedy, "%u of %u files (%s): %s",
                       list->count, survey->count, list->names.message, shortcoming);
}

static void check_symbols(struct checkup *checkup, pid_t pid)
{
    struct survey survey = {0};
    int result = survey_process(&survey, pid);
    if (result < 0 || !survey.count) {
        checkup_report(checkup, "symbols", FINDING_LIMITED, NULL, "cannot list its files: %s",
                       result < 0 ? strerror(-result) : "its main thread has none mapped");
        return;
    }
    if (!survey.unreadable.count && !survey.stripped.count && !survey.without_unwind_data.count)
        checkup_report(checkup, "symbols", FINDING_OK, NULL,
                       "every file has a symbol table and unwind data");
    report_list(checkup, &survey, &survey.unreadable, "cannot be read, so stacks end in them",
                "run profd as root (sudo), which also reaches deleted files");
    report_list(checkup, &survey, &survey.without_unwind_data,
                "no unwind data, so stacks may be cut in them",
                "build them with -fasynchronous-unwind-tables");
    report_list(
        checkup, &survey, &survey.stripped,
        "stripped, so their private functions appear as FILE+0xADDRESS",
        "install their debug packages (NAME-dbgsym), give --debug-dir, or set DEBUGINFOD_URLS");
}

void checkup_process(struct checkup *checkup, pid_t pid)
{
    struct error error;
    struct profiler *profiler = NULL;
    uint32_t target;
    struct attach_request request = {pid, access_self(), SAMPLING_DEFAULTS, .paused = true};
    int result = profiler_create(&(struct profiler_options){0}, &profiler, &error)
                     ?: profiler_attach(profiler, &request, &target, &error);
    profiler_destroy(profiler);
    if (result < 0)
        checkup_report(checkup, "process", FINDING_FAILED, NULL, "%s", error.message);
    else
        checkup_report(checkup, "process", FINDING_OK, NULL, "process %d can be sampled", pid);
    if (access_check(&request.owner, pid, NULL) == 0)
        check_symbols(checkup, pid);
}
