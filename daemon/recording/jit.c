#include "daemon/recording/jit.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/symbols/jit_search.h"
#include "common/symbols/safe_open.h"
#include "daemon/target/procfs.h"

/* File times and a process's start are both coarse, and on different clocks. */
#define CLOCK_SLACK_NS NS_PER_S

enum {
    PERF_MAP,
    JITDUMP,
    FILE_KINDS
};

/* What the answers were read from. */
struct file_version {
    uint64_t bytes, modified_ns;
};

struct jit {
    pid_t pid, inner_pid;
    uint64_t start_unix_ns;

    pthread_mutex_t lock; /* never held for long: the collector thread takes it */
    struct jit_state {
        enum jit_runtime runtime;
        bool lacks_frame_pointers;
        int files[FILE_KINDS]; /* each is set once */
        bool refused;          /* a file was there, but someone else's */
        uint64_t end_unix_ns;  /* when the process was found to be gone; 0 until then */
    } state;
    int dir, tmp; /* the process's directory in /proc, and its /tmp */
    uid_t uid;
    char *dump_path;

    pthread_mutex_t names_lock;
    struct file_version versions[FILE_KINDS];
    struct name_cache names;
};

static uint64_t modified_ns(const struct stat *status)
{
    return status->st_mtim.tv_sec * NS_PER_S + status->st_mtim.tv_nsec;
}

static int locate_in_root(int dir, const char *path)
{
    AUTO_CLOSE int root = openat(dir, "root", O_PATH | O_CLOEXEC);
    return root < 0 ? -ESRCH : safe_open_path(root, path);
}

static bool was_started_with(int dir, const char *flag)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    const char *const files[] = {"cmdline", "environ"};
    for (size_t i = 0; i < LENGTH(files); i++)
        if (procfs_read(dir, files[i], &text) == 0 &&
            memmem(text.items, text.count, flag, strlen(flag)))
            return true;
    return false;
}

struct jit *jit_create(int dir, pid_t pid)
{
    struct procfs_status status;
    struct procfs_stat stat;
    struct jit *jit = NULL;
    if (procfs_status(dir, &status) < 0 || procfs_stat(dir, &stat) < 0 ||
        !(jit = malloc(sizeof *jit)))
        return NULL;
    *jit = (struct jit){
        .pid = pid,
        .inner_pid = status.inner_pid,
        .start_unix_ns =
            clock_read_ns(CLOCK_REALTIME) - clock_read_ns(CLOCK_BOOTTIME) + stat.start_ns,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .state.files = {-1, -1},
        .dir = fcntl(dir, F_DUPFD_CLOEXEC, 0),
        .tmp = locate_in_root(dir, "/tmp"),
        .uid = status.uids[1],
        .names_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return jit;
}

void jit_destroy(struct jit *jit)
{
    if (!jit)
        return;
    for (int kind = 0; kind < FILE_KINDS; kind++)
        cleanup_close(&jit->state.files[kind]);
    cleanup_close(&jit->dir);
    cleanup_close(&jit->tmp);
    free(jit->dump_path);
    name_cache_deinit(&jit->names);
    free(jit);
}

void jit_observe(struct jit *jit, const char *path)
{
    pthread_mutex_lock(&jit->lock);
    if (!jit->state.runtime && (jit->state.runtime = jit_runtime_of(path)) == RUNTIME_JVM)
        jit->state.lacks_frame_pointers = !was_started_with(jit->dir, JVM_FRAME_POINTER_FLAG);
    /* A runtime maps its jitdump for no other reason than to be noticed. */
    if (!jit->dump_path && fnmatch("jit-[0-9]*.dump", basename(path), 0) == 0)
        jit->dump_path = strdup(path);
    pthread_mutex_unlock(&jit->lock);
}

/* Takes `located`. A file that is older than the process is that of an earlier one. */
static void adopt(struct jit *jit, int kind, int located)
{
    AUTO_CLOSE int fd = located;
    struct stat status;
    if (fd < 0 || jit->state.files[kind] >= 0 || fstat(fd, &status) < 0 ||
        modified_ns(&status) + CLOCK_SLACK_NS < jit->start_unix_ns)
        return;
    if (status.st_uid == jit->uid && status.st_mode & S_IRUSR)
        jit->state.files[kind] = safe_reopen(fd);
    jit->state.refused |= jit->state.files[kind] < 0;
}

static int locate_perf_map(int tmp, pid_t pid)
{
    char name[32];
    snprintf(name, sizeof name, "perf-%d.map", pid);
    return openat(tmp, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

static void look(struct jit *jit)
{
    if (jit->state.files[PERF_MAP] < 0) {
        AUTO_CLOSE int our_tmp = open("/tmp", O_PATH | O_CLOEXEC);
        adopt(jit, PERF_MAP, locate_perf_map(jit->tmp, jit->inner_pid));
        adopt(jit, PERF_MAP, locate_perf_map(our_tmp, jit->pid));
    }
    if (jit->dump_path && jit->state.files[JITDUMP] < 0)
        adopt(jit, JITDUMP, locate_in_root(jit->dir, jit->dump_path));
    struct procfs_stat stat;
    if (procfs_stat(jit->dir, &stat) < 0 || (stat.state == 'Z' && stat.threads <= 1)) {
        jit->state.end_unix_ns = clock_read_ns(CLOCK_REALTIME);
        cleanup_close(&jit->dir);
        cleanup_close(&jit->tmp);
    }
}

static struct jit_state look_locked(struct jit *jit)
{
    pthread_mutex_lock(&jit->lock);
    if (!jit->state.end_unix_ns)
        look(jit);
    struct jit_state state = jit->state;
    pthread_mutex_unlock(&jit->lock);
    return state;
}

void jit_look(struct jit *jit)
{
    look_locked(jit);
}

/* Forgets the answers if a file has changed. One that was written after the process had ended is
 * now that of another with the same pid, and is left alone. */
static void check_versions(struct jit *jit, struct jit_state *state)
{
    for (int kind = 0; kind < FILE_KINDS; kind++) {
        struct stat status;
        if (state->files[kind] < 0 || fstat(state->files[kind], &status) < 0 ||
            (state->end_unix_ns && modified_ns(&status) > state->end_unix_ns)) {
            state->files[kind] = -1;
            continue;
        }
        struct file_version version = {status.st_size, modified_ns(&status)};
        if (memcmp(&version, &jit->versions[kind], sizeof version) != 0)
            name_cache_deinit(&jit->names);
        jit->versions[kind] = version;
    }
}

static int search_file(struct jit *jit, int kind, int file, query_list *queries)
{
    AUTO_CLOSE int fd = safe_reopen(file);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    if (!stream)
        return fd < 0 ? 0 : -ENOMEM;
    take_fd(&fd);
    int result =
        kind == PERF_MAP ? jit_search_perf_map(stream, queries) : jit_search_dump(stream, queries);
    fclose(stream);
    if (result != -EBADMSG)
        return result;
    name_cache_add_note(&jit->names, "The %s of process %d is damaged, so names may be missing.",
                        kind == PERF_MAP ? "perf map" : "jitdump", jit->pid);
    return 0;
}

/* `Map.size` out of `int Map.size()`, to be freed; NULL for other code. */
static char *java_method(const char *symbol)
{
    const char *start = strchr(symbol, ' '), *end = strchr(symbol, '(');
    return start && end && start + 1 < end ? strndup(start + 1, end - start - 1) : NULL;
}

static int resolve(struct jit *jit, const struct jit_state *state, const struct profile *profile,
                   const frame_list *frames)
{
    AUTO(query_list_deinit) query_list queries = {0};
    size_t count;
    int result = 0;
    ARRAY_EACH (frame, frames) {
        uint64_t address = profile->frames.items[*frame].address;
        if (!name_cache_find(&jit->names, address, &count) &&
            ARRAY_PUSH(&queries, (struct query){address}) < 0)
            return -ENOMEM;
    }
    query_list_sort(&queries);
    for (int kind = 0; kind < FILE_KINDS && queries.count && result == 0; kind++)
        if (state->files[kind] >= 0)
            result = search_file(jit, kind, state->files[kind], &queries);
    ARRAY_EACH (query, &queries) {
        AUTO_FREE char *method =
            state->runtime == RUNTIME_JVM && query->symbol ? java_method(query->symbol) : NULL;
        name_cache_add(&jit->names, (struct name_answer){.address = query->address,
                                                         .symbol = query->symbol,
                                                         .name = method ?: query->symbol});
    }
    return result ?: jit->names.failure;
}

int jit_name(struct jit *jit, struct profile *profile, uint32_t module)
{
    frame_list frames = {0};
    int result = 0;
    for (uint32_t i = 0; i < profile->frames.count && result == 0; i++)
        if (profile->frames.items[i].module == module)
            result = ARRAY_PUSH(&frames, i);
    struct jit_state state = look_locked(jit);
    pthread_mutex_lock(&jit->names_lock);
    check_versions(jit, &state);
    result = result
                 ?: resolve(jit, &state, profile, &frames)
                 ?: frame_naming_apply(profile, &frames, &jit->names);
    if (result < 0)
        name_cache_deinit(&jit->names);
    pthread_mutex_unlock(&jit->names_lock);
    ARRAY_FREE(&frames);
    struct jit_subject subject = {state.runtime, jit->pid, !state.end_unix_ns, state.refused,
                                  state.lacks_frame_pointers};
    return result ?: jit_advise(profile, module, &subject);
}
