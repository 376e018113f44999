#include "common/symbols/resolver_process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/write_all.h"

/* Time for one module: reading takes some seconds a gigabyte, and the other depths far less. */
#define DWARF_PATIENCE_NS (60 * NS_PER_S)
#define SYMBOLS_PATIENCE_NS (15 * NS_PER_S)
#define POLL_MS 250
#define OUT_OF_MEMORY_FIRST "1000"

struct batch {
    struct resolver_job *jobs;
    size_t count, done;
    const struct naming_options *options;
    uint64_t start_ns, reported_ns;
};

static int compare_descriptors(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

/* The daemon's sockets and its targets' memory are none of the child's business. */
static bool close_others(const struct batch *batch, int output)
{
    size_t count = 0;
    AUTO_FREE int *kept = calloc(3 * batch->count + 2, sizeof *kept);
    if (!kept)
        return false;
    kept[count++] = STDERR_FILENO;
    kept[count++] = output;
    for (size_t i = 0; i < batch->count; i++) {
        kept[count++] = batch->jobs[i].module->file.fd;
        kept[count++] = batch->jobs[i].module->root;
        kept[count++] = batch->jobs[i].download;
    }
    qsort(kept, count, sizeof *kept, compare_descriptors);
    int next = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept[i] > next && close_range(next, kept[i] - 1, 0) < 0)
            while (next < kept[i])
                close(next++);
        if (kept[i] >= next)
            next = kept[i] + 1;
    }
    closefrom(next);
    return true;
}

static bool become(const struct naming_reader *reader)
{
    if (!reader || reader->uid == geteuid())
        return true;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return setgroups(0, NULL) == 0 && setresgid(reader->gid, reader->gid, reader->gid) == 0 &&
           setresuid(reader->uid, reader->uid, reader->uid) == 0 &&
           syscall(SYS_capset, &header, none) == 0;
}

/* Writes, for each job, the length of its answers and then those. */
static bool serve(const struct batch *batch, int output)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL); /* the handlers are the parent's */
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    write_all(score, OUT_OF_MEMORY_FIRST, strlen(OUT_OF_MEMORY_FIRST));
    if (!close_others(batch, output))
        return false;
    bool may_open = become(batch->options->reader);
    prctl(PR_SET_DUMPABLE, 0); /* it holds a copy of every user's recordings */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t i = batch->done; i < batch->count; i++) {
        struct resolver_job *job = &batch->jobs[i];
        if (!may_open && job->depth > RESOLVE_DEMANGLED)
            job->depth = RESOLVE_DEMANGLED;
        AUTO(blob_free) struct blob answers = resolver_run(job, batch->options);
        if (!answers.data || write_all(output, &answers.bytes, sizeof answers.bytes) < 0 ||
            write_all(output, answers.data, answers.bytes) < 0)
            return false;
    }
    return true;
}

static void report_progress(struct batch *batch, uint64_t now_ns)
{
    FILE *stream = batch->options->progress;
    if (!stream || now_ns - batch->reported_ns < NS_PER_S)
        return;
    batch->reported_ns = now_ns;
    fputs("Reading names from ", stream);
    text_write(stream, basename(batch->jobs[batch->done].module->path));
    fprintf(stream, " (file %zu of %zu, %u s so far)\n", batch->done + 1, batch->count,
            (unsigned)((now_ns - batch->start_ns) / NS_PER_S));
}

static bool must_hurry(const struct batch *batch)
{
    const atomic_bool *hurry = batch->options->hurry;
    return hurry && *hurry && clock_now_ns() - batch->start_ns > NS_PER_S;
}

static bool read_all(struct batch *batch, int input, void *data, size_t bytes, uint64_t deadline_ns)
{
    for (size_t done = 0; done < bytes;) {
        uint64_t now_ns = clock_now_ns();
        if (now_ns > deadline_ns || must_hurry(batch))
            return false;
        report_progress(batch, now_ns);
        if (poll(&(struct pollfd){input, POLLIN}, 1, POLL_MS) <= 0)
            continue;
        ssize_t count = read(input, (char *)data + done, bytes - done);
        if (count <= 0)
            return false;
        done += count;
    }
    return true;
}

static bool receive(struct batch *batch, int input)
{
    struct resolver_job *job = &batch->jobs[batch->done];
    uint64_t deadline_ns =
        clock_now_ns() + (job->depth == RESOLVE_DWARF ? DWARF_PATIENCE_NS : SYMBOLS_PATIENCE_NS);
    struct blob *answers = &job->answers;
    if (read_all(batch, input, &answers->bytes, sizeof answers->bytes, deadline_ns) &&
        answers->bytes && answers->bytes <= ELF_MAX_PIECE_BYTES &&
        (answers->data = malloc(answers->bytes)) &&
        read_all(batch, input, answers->data, answers->bytes, deadline_ns))
        return true;
    blob_free(answers);
    return false;
}

/* Gets through as many jobs as one child survives. */
static void run_child(struct batch *batch)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    pid_t child = fork();
    if (child == 0)
        _exit(!serve(batch, ends[1]));
    close(ends[1]);
    while (child > 0 && batch->done < batch->count && receive(batch, ends[0]))
        batch->done++;
    close(ends[0]);
    if (child > 0) {
        if (batch->done < batch->count)
            kill(child, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
}

void resolver_process_run(struct resolver_job *jobs, size_t count,
                          const struct naming_options *options)
{
    uint64_t now_ns = clock_now_ns();
    struct batch batch = {jobs, count, 0, options, now_ns, now_ns};
    while (batch.done < count) {
        if (!must_hurry(&batch))
            run_child(&batch);
        struct resolver_job *failed = &jobs[batch.done];
        if (batch.done < count && --failed->depth == RESOLVE_OWN_TABLES) {
            failed->answers = resolver_run(failed, options);
            batch.done++;
        }
    }
}
