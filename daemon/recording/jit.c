#include "daemon/recording/jit.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/symbols/jit_search.h"
#include "common/symbols/safe_open.h"
#include "daemon/recording/file_growth.h"
#include "daemon/recording/jit_history.h"
#include "daemon/target/procfs.h"

/* File times and a process's start are both coarse, and on different clocks. */
#define CLOCK_SLACK_NS NS_PER_S
#define SEEKING_INTERVAL_NS (100 * NS_PER_MS)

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
    struct file_growth growths[FILE_KINDS];
    uint64_t followed_ns, sought_ns;

    pthread_mutex_t names_lock;
    struct file_version versions[FILE_KINDS];
    bool damaged[FILE_KINDS];
    uint64_t rewritten_ns; /* when a JVM wrote the perf map before the present one */
    struct map searched;   /* addresses */
    struct jit_history history;
};

static uint64_t monotonic_ns(uint64_t unix_ns)
{
    uint64_t now_unix_ns = clock_read_ns(CLOCK_REALTIME), now_ns = clock_now_ns();
    return now_ns - MIN(now_ns, now_unix_ns - MIN(now_unix_ns, unix_ns));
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
    for (int kind = 0; kind < FILE_KINDS; kind++) {
        cleanup_close(&jit->state.files[kind]);
        file_growth_deinit(&jit->growths[kind]);
    }
    cleanup_close(&jit->dir);
    cleanup_close(&jit->tmp);
    free(jit->dump_path);
    map_deinit(&jit->searched);
    jit_history_deinit(&jit->history);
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
        clock_from_timespec(status.st_mtim) + CLOCK_SLACK_NS < jit->start_unix_ns)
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

static void observe_growth(struct jit *jit, uint64_t now_ns)
{
    struct stat status;
    for (int kind = 0; kind < FILE_KINDS; kind++)
        if (jit->state.files[kind] >= 0 && fstat(jit->state.files[kind], &status) == 0)
            file_growth_observe(&jit->growths[kind], now_ns, status.st_size,
                                monotonic_ns(clock_from_timespec(status.st_mtim)));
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
    observe_growth(jit, jit->sought_ns = clock_now_ns());
    struct procfs_stat stat;
    if (procfs_stat(jit->dir, &stat) < 0 || procfs_is_zombie(&stat)) {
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

void jit_follow(struct jit *jit, uint64_t now_ns)
{
    if (jit->followed_ns == now_ns)
        return;
    jit->followed_ns = now_ns;
    pthread_mutex_lock(&jit->lock);
    if (jit->state.files[PERF_MAP] >= 0 || jit->state.files[JITDUMP] >= 0)
        observe_growth(jit, clock_now_ns());
    else if (!jit->state.end_unix_ns && now_ns > jit->sought_ns + SEEKING_INTERVAL_NS)
        look(jit);
    pthread_mutex_unlock(&jit->lock);
}

/* A JVM does not add to its perf map. It writes it anew, with the code that it has at that time. */
static bool is_rewritten_whole(const struct jit_state *state, int kind)
{
    return kind == PERF_MAP && state->runtime == RUNTIME_JVM && state->files[JITDUMP] < 0;
}

static void forget(struct jit *jit)
{
    map_deinit(&jit->searched);
    jit_history_deinit(&jit->history);
    memset(jit->damaged, 0, sizeof jit->damaged);
}

/* Has the files searched again if one has changed. One that was written after the process had
 * ended is now that of another with the same pid, and is left alone. */
static void check_versions(struct jit *jit, struct jit_state *state)
{
    for (int kind = 0; kind < FILE_KINDS; kind++) {
        struct stat status;
        if (state->files[kind] < 0 || fstat(state->files[kind], &status) < 0 ||
            (state->end_unix_ns && clock_from_timespec(status.st_mtim) > state->end_unix_ns)) {
            state->files[kind] = -1;
            continue;
        }
        struct file_version version = {status.st_size, clock_from_timespec(status.st_mtim)};
        if (memcmp(&version, &jit->versions[kind], sizeof version) == 0)
            continue;
        if (is_rewritten_whole(state, kind)) {
            jit->rewritten_ns = monotonic_ns(jit->versions[kind].modified_ns);
            map_deinit(&jit->searched);
        } else {
            forget(jit);
        }
        jit->versions[kind] = version;
    }
}

struct reading {
    struct jit *jit;
    bool rewritten_whole;
    uint64_t now_ns;
    struct file_growth growth;
};

static int take_record(void *context, uint64_t address, const struct jit_record *record)
{
    const struct reading *reading = context;
    uint64_t since_ns = record->time_ns;
    if (reading->rewritten_whole)
        since_ns = reading->jit->rewritten_ns;
    else if (!since_ns || since_ns > reading->now_ns) /* then it is of another clock */
        since_ns = file_growth_time(&reading->growth, record->end_offset);
    return jit_history_add(&reading->jit->history, address, record->name, since_ns);
}

static int search_file(struct jit *jit, const struct jit_state *state, int kind,
                       const query_list *queries)
{
    AUTO_CLOSE int fd = safe_reopen(state->files[kind]);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    if (!stream)
        return fd < 0 ? 0 : -ENOMEM;
    take_fd(&fd);
    struct reading reading = {jit, is_rewritten_whole(state, kind), clock_now_ns()};
    pthread_mutex_lock(&jit->lock);
    reading.growth.looked_ns = jit->growths[kind].looked_ns;
    int result = ARRAY_COPY(&reading.growth.steps, &jit->growths[kind].steps);
    pthread_mutex_unlock(&jit->lock);
    if (result == 0)
        result = (kind == PERF_MAP ? jit_search_perf_map : jit_search_dump)(stream, queries,
                                                                            take_record, &reading);
    fclose(stream);
    file_growth_deinit(&reading.growth);
    jit->damaged[kind] |= result == -EBADMSG;
    return result == -EBADMSG ? 0 : result;
}

static int resolve(struct jit *jit, const struct jit_state *state, const struct profile *profile,
                   const frame_list *frames)
{
    AUTO(query_list_deinit) query_list queries = {0};
    int result = 0;
    ARRAY_EACH (frame, frames) {
        uint64_t address = profile->frames.items[*frame].address;
        if (map_get(&jit->searched, address) == MAP_ABSENT &&
            (map_put(&jit->searched, address, 0) < 0 ||
             ARRAY_PUSH(&queries, (struct query){address}) < 0))
            return -ENOMEM;
    }
    query_list_sort(&queries);
    /* A jitdump has exact times, so the perf map only fills its gaps. */
    if (queries.count && state->files[JITDUMP] >= 0) {
        result = search_file(jit, state, JITDUMP, &queries);
        ARRAY_KEEP(query, &queries, !jit_history_has(&jit->history, query->address));
    }
    if (result == 0 && queries.count && state->files[PERF_MAP] >= 0)
        result = search_file(jit, state, PERF_MAP, &queries);
    return result;
}

static int note_damage(const struct jit *jit, struct profile *profile)
{
    int result = 0;
    for (int kind = 0; kind < FILE_KINDS && result == 0; kind++)
        if (jit->damaged[kind])
            result = profile_add_note(profile,
                                      "The %s of process %d is damaged, so names may be missing.",
                                      kind == PERF_MAP ? "perf map" : "jitdump", jit->pid);
    return result;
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
                 ?: jit_history_apply(&jit->history, state.runtime, profile, module)
                 ?: note_damage(jit, profile);
    if (result < 0)
        forget(jit);
    pthread_mutex_unlock(&jit->names_lock);
    ARRAY_FREE(&frames);
    struct jit_subject subject = {state.runtime, jit->pid, !state.end_unix_ns, state.refused,
                                  state.lacks_frame_pointers};
    return result ?: jit_advise(profile, module, &subject);
}
