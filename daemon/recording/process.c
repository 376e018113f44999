#include "daemon/recording/process.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

enum {
    COMMAND_BYTES = 1024
};

static struct books_process *record_of(const struct process *process)
{
    return &process->context->books->processes.items[process->record];
}

static bool has_own_record(const struct process *process)
{
    return record_of(process)->pid == process->pid;
}

static void write_name(struct process *process)
{
    if (!has_own_record(process) || (process->context->full && record_of(process)->name))
        return;
    /* hidepid may keep a command line from an owner who has fewer rights than profd. */
    char command[COMMAND_BYTES];
    procfs_command(process->dir, command, sizeof command);
    if (access_check_guest(&process->context->owner, process->pid, NULL) < 0)
        command[0] = '\0';
    record_of(process)->name = string_pool_intern(process->context->strings, process->stat.name);
    if (command[0])
        record_of(process)->command = string_pool_intern(process->context->strings, command);
}

/* An engine that has relieved the roster has entered the process already. */
static uint32_t find_record(const struct process *process)
{
    const struct process_context *context = process->context;
    struct books *books = context->books;
    for (size_t i = books->processes.count; context->closed && i-- > 0;)
        if (books->processes.items[i].pid == process->pid)
            return i;
    if ((context->full || context->closed) && books->processes.count)
        return process->parent ? process->parent->record : 0;
    return books_add_process(books, process->pid, process->stat.parent);
}

int process_create(struct process_context *context, pid_t pid, struct process *parent,
                   bool from_birth, struct process **result)
{
    AUTO_CLOSE int dir = procfs_open(pid);
    AUTO_FREE struct process *process = calloc(1, sizeof *process);
    if (dir < 0 || !process)
        return dir < 0 ? dir : -ENOMEM;
    *process = process_view(context, pid, PROFILE_NONE, -1);
    process->parent = parent;
    int failure =
        clock_getcpuclockid(pid, &process->clock) ? -ESRCH : procfs_stat(dir, &process->stat);
    if (failure)
        return failure;
    process->record = find_record(process);
    if (process->record == PROFILE_NONE)
        return -ENOMEM;
    process->dir = take_fd(&dir);
    write_name(process);
    if (!from_birth) {
        /* The process first, so that its threads never add up to more. */
        process->cpu_ns = clock_read_ns(process->clock);
        process->usual_gap_ns = (int64_t)process->cpu_ns;
        process->known_reaped_ns = process->reaped_ns = process->stat.reaped_children_ns;
        process_scan(process, 0);
    }
    *result = TAKE(process);
    return 0;
}

void process_destroy(struct process *process)
{
    process_close(process);
    ARRAY_EACH (thread, &process->threads)
        (*thread)->gone = true;
    process_sweep_threads(process);
    if (!process->context->closed && has_own_record(process))
        record_of(process)->ended = true;
    ARRAY_FREE(&process->threads);
    map_deinit(&process->thread_index);
    close(process->dir);
    free(process);
}

int process_read_stat(struct process *process)
{
    struct procfs_stat stat;
    int result = procfs_stat(process->dir, &stat);
    if (result < 0)
        return result;
    bool renamed =
        strcmp(stat.name, process->stat.name) != 0 || stat.stack_start != process->stat.stack_start;
    process->stat = stat;
    if (renamed)
        write_name(process);
    if (process->context->children && !process->context->closed &&
        stat.reaped_children_ns > process->reaped_ns) {
        record_of(process)->reaped_ns += stat.reaped_children_ns - process->reaped_ns;
        process->reaped_ns = stat.reaped_children_ns;
    }
    return 0;
}

void process_poll(struct process *process)
{
    uint64_t cpu_ns = clock_read_ns(process->clock);
    process->ran = cpu_ns != process->cpu_ns;
    if (process->fate == PROCESS_GONE || (cpu_ns && !process->ran && !process->stat.exiting))
        return;
    /* The clock goes by pid, so a reading counts only if the process is seen to be there after. */
    if (!process_image_stands(process)) {
        int result = process_read_stat(process);
        if (result == -ESRCH || (result == 0 && procfs_is_zombie(&process->stat)))
            process->fate = PROCESS_GONE;
        else if (process->memory >= 0)
            process->fate = PROCESS_EXECED; /* or it is about to be gone */
        if (result < 0)
            cpu_ns = process->glanced_cpu_ns;
    }
    if (cpu_ns > process->cpu_ns) {
        record_of(process)->kernel_ns += process->context->closed ? 0 : cpu_ns - process->cpu_ns;
        process->cpu_ns = cpu_ns;
    }
}
