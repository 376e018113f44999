#include "common/symbols/naming.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/symbols/debug_file.h"
#include "common/symbols/frame_naming.h"
#include "common/symbols/resolver_process.h"
#include "common/symbols/safe_open.h"

#define DOWNLOAD_PATIENCE_NS NS_PER_S
#define CONNECTION_PATIENCE_NS (3 * NS_PER_S)
#define MAX_DOWNLOADS 32 /* that one call starts */

/* The work for one of the profile's modules, or for the frames that have none. */
struct share {
    struct module *module;
    frame_list frames;
    size_t names; /* which of the module's caches */
    struct resolver_job *job;
};

struct naming {
    struct profile *profile;
    const struct naming_options *options;
    struct share *shares;
    size_t share_count;
    bool server_is_silent;
    ARRAY(struct resolver_job) jobs;
};

static int naming_init(struct naming *naming, struct profile *profile,
                       const struct naming_options *options)
{
    size_t count = profile->modules.count + 1;
    *naming = (struct naming){profile, options, calloc(count, sizeof *naming->shares)};
    naming->share_count = naming->shares ? count : 0;
    return naming->shares ? ARRAY_RESERVE(&naming->jobs, count) : -ENOMEM;
}

static void naming_deinit(struct naming *naming)
{
    for (size_t i = 0; i < naming->share_count; i++)
        ARRAY_FREE(&naming->shares[i].frames);
    free(naming->shares);
    ARRAY_EACH (job, &naming->jobs) {
        query_list_deinit(&job->queries);
        blob_free(&job->answers);
    }
    ARRAY_FREE(&naming->jobs);
}

static int add_frame(struct naming *naming, uint32_t frame)
{
    uint32_t module = naming->profile->frames.items[frame].module;
    struct share *share =
        &naming->shares[module == PROFILE_NONE ? naming->share_count - 1 : module];
    return ARRAY_PUSH(&share->frames, frame);
}

static void start_downloads(struct naming *naming)
{
    size_t started = 0;
    for (size_t i = 0; i < naming->share_count && started < MAX_DOWNLOADS; i++) {
        struct module *module = naming->shares[i].module;
        if (!module || !naming->shares[i].frames.count)
            continue;
        pthread_mutex_lock(&module->names_lock);
        if (!module->download && resolver_wants_download(module, naming->options)) {
            module->download = download_start(module->file.build_id);
            started++;
        }
        pthread_mutex_unlock(&module->names_lock);
    }
}

static int await_download(const struct naming_options *options, struct download *download,
                          const char *build_id)
{
    int result = download_wait(download, DOWNLOAD_PATIENCE_NS);
    for (uint64_t waited_ns = DOWNLOAD_PATIENCE_NS;
         result == -EINPROGRESS && options->finish_downloads &&
         (waited_ns < CONNECTION_PATIENCE_NS || download_is_flowing(download));) {
        waited_ns += NS_PER_S;
        uint64_t before_ns = clock_now_ns();
        result = download_wait(download, waited_ns);
        if (result == -EINPROGRESS && options->progress && clock_now_ns() - before_ns > NS_PER_MS)
            fprintf(options->progress, "Waiting for debuginfod to send build %s\n", build_id);
    }
    return result;
}

static int await_module_download(const struct naming_options *options, struct module *module)
{
    pthread_mutex_lock(&module->names_lock);
    struct download *download = module->download;
    pthread_mutex_unlock(&module->names_lock);
    return download ? await_download(options, download, module->file.build_id) : -ENOENT;
}

/* With the module's lock held. */
static int choose_cache(struct share *share, struct module_names wanted)
{
    struct module *module = share->module;
    for (share->names = 0; share->names < module->names.count; share->names++) {
        const struct module_names *names = &module->names.items[share->names];
        if (names->reader == wanted.reader && names->download == wanted.download)
            return 0;
    }
    return ARRAY_PUSH(&module->names, wanted);
}

/* Makes a job of the addresses that the module has no answer for. */
static int plan(struct naming *naming, struct share *share)
{
    struct module *module = share->module;
    const struct naming_reader *reader = naming->options->reader;
    module_load_rows(module);
    struct resolver_job job = {module, .download = await_module_download(naming->options, module),
                               .depth = RESOLVE_DWARF};
    pthread_mutex_lock(&module->names_lock);
    int result = choose_cache(
        share, (struct module_names){reader ? reader->uid : geteuid(), MIN(job.download, 0)});
    for (size_t i = 0, count; i < share->frames.count && result == 0; i++) {
        uint64_t address = naming->profile->frames.items[share->frames.items[i]].address;
        if (!name_cache_find(&module->names.items[share->names].cache, address, &count))
            result = ARRAY_PUSH(
                &job.queries,
                (struct query){address, unwind_data_function_start(&module->unwind, address)});
    }
    pthread_mutex_unlock(&module->names_lock);
    if (job.queries.count) {
        query_list_sort(&job.queries);
        share->job = &naming->jobs.items[naming->jobs.count++];
        *share->job = job;
    }
    return result;
}

static int take_answers(struct name_cache *cache, const struct resolver_job *job)
{
    if (job->depth != RESOLVE_DWARF)
        name_cache_add_note(cache,
                            "Reading the debug information of %s crashed or took too long, so it "
                            "has no lines or inlined calls%s.",
                            basename(job->module->path),
                            job->depth < RESOLVE_DEBUG_FILES ? ", and only its own symbols" : "");
    return job->answers.data ? name_cache_merge(cache, blob_cursor(job->answers)) : -ENOMEM;
}

static int finish(struct naming *naming, const struct share *share)
{
    struct module *module = share->module;
    if (!module)
        return frame_naming_apply(naming->profile, &share->frames, NULL);
    pthread_mutex_lock(&module->names_lock);
    struct name_cache *cache = &module->names.items[share->names].cache;
    int result = share->job ? take_answers(cache, share->job) : 0;
    if (result == 0)
        result = frame_naming_apply(naming->profile, &share->frames, cache);
    else
        name_cache_deinit(cache);
    pthread_mutex_unlock(&module->names_lock);
    return result < 0 ? -ENOMEM : 0;
}

static int run(struct naming *naming)
{
    int result = 0;
    if (download_is_configured())
        start_downloads(naming);
    for (size_t i = 0; i < naming->share_count && result == 0; i++)
        if (naming->shares[i].module && naming->shares[i].frames.count)
            result = plan(naming, &naming->shares[i]);
    if (result == 0)
        resolver_process_run(naming->jobs.items, naming->jobs.count, naming->options);
    for (size_t i = 0; i < naming->share_count && result == 0; i++)
        if (naming->shares[i].frames.count)
            result = finish(naming, &naming->shares[i]);
    return result;
}

int naming_apply(struct profile *profile, struct module *const *modules,
                 const struct naming_options *options)
{
    AUTO(naming_deinit) struct naming naming;
    int result = naming_init(&naming, profile, options);
    for (size_t i = 0; i < profile->modules.count && result == 0; i++)
        naming.shares[i].module = modules[i];
    for (uint32_t i = 0; i < profile->frames.count && result == 0; i++)
        if (profile->frames.items[i].function == PROFILE_NONE)
            result = add_frame(&naming, i);
    return result ?: run(&naming);
}

/* The frames that stand for an address, and have nothing from DWARF. */
static int add_plain_frames(struct naming *naming)
{
    const struct profile *profile = naming->profile;
    int result = 0;
    AUTO_FREE bool *is_outer = calloc(profile->frames.count + 1, sizeof *is_outer);
    if (!is_outer)
        return -ENOMEM;
    ARRAY_EACH (frame, &profile->frames)
        if (frame->inlined_into != PROFILE_NONE)
            is_outer[frame->inlined_into] = true;
    for (uint32_t i = 0; i < profile->frames.count && result == 0; i++) {
        const struct profile_frame *frame = &profile->frames.items[i];
        if (frame->module != PROFILE_NONE && !frame->line && frame->inlined_into == PROFILE_NONE &&
            !is_outer[i])
            result = add_frame(naming, i);
    }
    return result;
}

static bool is_build_id(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");
    return !text[digits] && digits >= 2 && digits <= 2 * (size_t)ELF_BUILD_ID_BYTES;
}

/* Takes `fd`. NULL unless it is of that build. */
static struct module *open_build(int fd, const char *path, const char *build_id)
{
    struct module *module = NULL;
    if (fd >= 0 && module_open(fd, path, &module, NULL) == 0 &&
        strcmp(module_build_id(module), build_id) != 0)
        module_destroy(TAKE(module));
    return module;
}

/* The file itself, or else its debug file, which can stand in for it. */
static int find_module(struct naming *naming, uint32_t index)
{
    struct profile *profile = naming->profile;
    struct share *share = &naming->shares[index];
    const char *stored = profile_text(profile, profile->modules.items[index].path);
    const char *build_id = profile_text(profile, profile->modules.items[index].build_id);
    AUTO_FREE char *path = strndup(stored, module_path_bytes(stored));
    if (!path || !is_build_id(build_id))
        return path ? 0 : -ENOMEM;
    share->module = open_build(safe_open(SAFE_OPEN_OWN_ROOT, path), path, build_id);
    if (share->module)
        return 0;

    AUTO(name_cache_deinit) struct name_cache notes = {0};
    struct debug_search search = {path, build_id, .root = SAFE_OPEN_OWN_ROOT,
                                  .dirs = naming->options->debug_dirs, .notes = &notes};
    struct elf_file found;
    if (debug_file_find(&search, &found)) {
        share->module = open_build(take_fd(&found.fd), path, build_id);
        elf_file_close(&found);
    } else if (download_is_configured() && path[0] == '/' && !naming->server_is_silent) {
        struct download *download = download_start(build_id);
        int fd = download ? await_download(naming->options, download, build_id) : -ENOMEM;
        share->module = open_build(fd < 0 ? fd : dup(fd), path, build_id);
        naming->server_is_silent = fd == -EINPROGRESS;
        download_release(download);
    }
    return frame_naming_apply(profile, &(frame_list){0}, &notes);
}

/* Another tool's profile has file offsets. Looked up as addresses, they would give wrong names. */
static int turn_offsets_into_addresses(struct naming *naming, uint32_t index)
{
    struct profile *profile = naming->profile;
    struct share *share = &naming->shares[index];
    uint64_t shift = 0;
    if (!share->module || !profile->modules.items[index].by_offset)
        return 0;
    if (!module_code_shift(share->module, &shift)) {
        share->frames.count = 0;
        return profile_add_note(profile, "%s gets no names: the layout of its code is unusual.",
                                basename(module_path(share->module)));
    }
    ARRAY_EACH (frame, &profile->frames)
        frame->address += frame->module == index ? shift : 0;
    profile->modules.items[index].by_offset = false;
    return 0;
}

int naming_refine(struct profile *profile, const struct naming_options *options)
{
    AUTO(naming_deinit) struct naming naming;
    int result = naming_init(&naming, profile, options) ?: add_plain_frames(&naming);
    for (uint32_t i = 0; i < profile->modules.count && result == 0; i++)
        if (naming.shares[i].frames.count)
            result = find_module(&naming, i) ?: turn_offsets_into_addresses(&naming, i);
    if (result == 0)
        result = run(&naming);
    for (size_t i = 0; i < naming.share_count; i++)
        module_destroy(naming.shares[i].module);
    return result;
}
