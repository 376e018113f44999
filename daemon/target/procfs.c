#include "daemon/target/procfs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

/* Task flags in the ninth field of stat. */
enum {
    PF_EXITING = 0x4,
    PF_IO_WORKER = 0x10,
    PF_FORKNOEXEC = 0x40,
    PF_KTHREAD = 0x200000
};

static _Thread_local uint64_t ran_out_ns;

uint64_t procfs_descriptors_ran_out(void)
{
    return ran_out_ns;
}

static int failure(void)
{
    int code = errno;
    if (code == EMFILE || code == ENFILE)
        ran_out_ns = clock_now_ns();
    return code == ENOENT ? -ESRCH : -code;
}

static int open_directory(int dir, const char *format, pid_t id)
{
    char path[32];
    snprintf(path, sizeof path, format, id);
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? failure() : fd;
}

int procfs_open(pid_t pid)
{
    return open_directory(AT_FDCWD, "/proc/%d", pid);
}

int procfs_open_thread(int dir, pid_t tid)
{
    return open_directory(dir, "task/%d", tid);
}

int procfs_read(int dir, const char *name, struct procfs_text *text)
{
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return failure();
    for (text->count = 0;;) {
        if (ARRAY_RESERVE(text, text->count + 4096) < 0)
            return -ENOMEM;
        ssize_t got = read(fd, text->items + text->count, text->capacity - text->count - 1);
        if (got < 0)
            return failure();
        text->count += got;
        text->items[text->count] = '\0';
        if (!got)
            return 0;
    }
}

void procfs_text_deinit(struct procfs_text *text)
{
    ARRAY_FREE(text);
}

/* For files of one short line, which one read gives whole. */
static int reread_line(int fd, char *line, size_t bytes)
{
    ssize_t got = fd < 0 ? -1 : pread(fd, line, bytes - 1, 0);
    line[got < 0 ? 0 : got] = '\0';
    return got < 0 ? failure() : 0;
}

static int read_line(int dir, const char *name, char *line, size_t bytes)
{
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
    return reread_line(fd, line, bytes);
}

int procfs_open_thread_file(int dir, pid_t tid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "task/%d/%s", tid, name);
    int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? failure() : fd;
}

static int read_stat(int fd, struct procfs_stat *stat)
{
    char line[1280];
    int result = reread_line(fd, line, sizeof line);
    if (result < 0)
        return result;
    char *open = strchr(line, '('), *next = strrchr(line, ')');
    if (!open || !next)
        return -ESRCH;
    *stat = (struct procfs_stat){.state = next[2]};
    snprintf(stat->name, sizeof stat->name, "%.*s", (int)(next - open - 1), open + 1);
    uint64_t field[48], tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
    next += 3;
    for (size_t i = 4; i < LENGTH(field); i++)
        field[i] = strtoull(next, &next, 10);
    stat->parent = (pid_t)field[4];
    stat->kernel_thread = field[9] & (PF_KTHREAD | PF_IO_WORKER);
    stat->exiting = field[9] & PF_EXITING;
    stat->forked_only = field[9] & PF_FORKNOEXEC;
    stat->cpu_ns = (field[14] + field[15]) * tick_ns;
    stat->reaped_children_ns = (field[16] + field[17]) * tick_ns;
    stat->user_ns = field[14] * tick_ns;
    stat->stack_start = field[28];
    stat->heap_start = field[47];
    stat->threads = field[20];
    stat->start_ns = field[22] * tick_ns;
    return 0;
}

int procfs_stat(int dir, struct procfs_stat *stat)
{
    AUTO_CLOSE int fd = openat(dir, "stat", O_RDONLY | O_CLOEXEC);
    return read_stat(fd, stat);
}

int procfs_thread_stat(int dir, pid_t tid, struct procfs_stat *stat)
{
    AUTO_CLOSE int fd = procfs_open_thread_file(dir, tid, "stat");
    return fd < 0 ? fd : read_stat(fd, stat);
}

size_t procfs_thread_count(int dir)
{
    struct stat status;
    return fstatat(dir, "task", &status, 0) < 0 ? 0 : status.st_nlink - 2;
}

uint64_t procfs_rss_bytes(int dir)
{
    char line[160];
    read_line(dir, "statm", line, sizeof line);
    const char *resident = strchr(line, ' ');
    return resident ? strtoull(resident, NULL, 10) * getpagesize() : 0;
}

/* The `index`th number after "\nKEY:", or the last one if there are fewer; 0 if there is none. */
static uint64_t status_number(const char *text, const char *key, int base, int index)
{
    char *next = strstr(text, key);
    if (!next)
        return 0;
    next += strlen(key);
    uint64_t value = 0;
    for (; index >= 0 && (*next == '\t' || *next == '/'); index--)
        value = strtoull(next + 1, &next, base);
    return value;
}

int procfs_status(int dir, struct procfs_status *status)
{
    AUTO(procfs_text_deinit) struct procfs_text file = {0};
    int result = procfs_read(dir, "status", &file);
    if (result < 0)
        return result;
    /* The kernel escapes newlines in the name, so no key can be forged. */
    const char *text = strstr(file.items, "\nState:\t");
    if (!text)
        return -ESRCH;
    *status = (struct procfs_status){
        .state = text[strlen("\nState:\t")],
        .tgid = (pid_t)status_number(text, "\nTgid:", 10, 0),
        .parent = (pid_t)status_number(text, "\nPPid:", 10, 0),
        .tracer = (pid_t)status_number(text, "\nTracerPid:", 10, 0),
        .inner_pid = (pid_t)status_number(text, "\nNSpid:", 10, INT32_MAX),
        .permitted = status_number(text, "\nCapPrm:", 16, 0),
        .effective = status_number(text, "\nCapEff:", 16, 0),
        .pending =
            status_number(text, "\nSigPnd:", 16, 0) | status_number(text, "\nShdPnd:", 16, 0),
        .blocked = status_number(text, "\nSigBlk:", 16, 0),
        .ignored = status_number(text, "\nSigIgn:", 16, 0),
        .caught = status_number(text, "\nSigCgt:", 16, 0),
        .queued_signals = status_number(text, "\nSigQ:", 10, 0),
        .queued_signals_limit = status_number(text, "\nSigQ:", 10, 1),
        .seccomp = status_number(text, "\nSeccomp:", 10, 0),
        .seccomp_filters = status_number(text, "\nSeccomp_filters:", 10, 0),
        .locked_bytes = status_number(text, "\nVmLck:", 10, 0) * 1024,
        .voluntary_switches = status_number(text, "\nvoluntary_ctxt_switches:", 10, 0),
    };
    for (int i = 0; i < 4; i++) {
        status->uids[i] = status_number(text, "\nUid:", 10, i);
        status->gids[i] = status_number(text, "\nGid:", 10, i);
    }
    return 0;
}

int procfs_reread_syscall(int fd, struct procfs_syscall *call)
{
    char line[256], *next = line;
    int result = reread_line(fd, line, sizeof line);
    *call = (struct procfs_syscall){.running = line[0] == 'r', .number = -1};
    if (result < 0 || call->running)
        return result;
    call->number = strtol(next, &next, 10);
    for (size_t i = 0; call->number >= 0 && i < LENGTH(call->arguments); i++)
        call->arguments[i] = strtoull(next, &next, 16);
    call->sp = strtoull(next, &next, 16);
    call->pc = strtoull(next, &next, 16);
    return 0;
}

int procfs_syscall(int dir, struct procfs_syscall *call)
{
    AUTO_CLOSE int fd = openat(dir, "syscall", O_RDONLY | O_CLOEXEC);
    return procfs_reread_syscall(fd, call);
}

int procfs_reread_schedstat(int fd, struct procfs_schedstat *stat)
{
    char line[96], *next = line;
    int result = reread_line(fd, line, sizeof line);
    stat->cpu_ns = strtoull(next, &next, 10);
    stat->delay_ns = strtoull(next, &next, 10);
    stat->arrivals = strtoull(next, &next, 10);
    return result;
}

int procfs_thread_cpu(int dir, pid_t tid, uint64_t *cpu_ns)
{
    AUTO_CLOSE int fd = procfs_open_thread_file(dir, tid, "schedstat");
    struct procfs_schedstat stat;
    int result = fd < 0 ? fd : procfs_reread_schedstat(fd, &stat);
    if (result == 0)
        *cpu_ns = stat.cpu_ns;
    return result;
}

static int list_ids(int dir, const char *name, pid_list *tids)
{
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    tids->count = 0;
    if (fd < 0)
        return failure();
    _Alignas(struct dirent64) char buffer[8192];
    for (ssize_t got; (got = getdents64(fd, buffer, sizeof buffer)) > 0;) {
        for (const char *next = buffer; next < buffer + got;) {
            const struct dirent64 *entry = (const void *)next;
            if (isdigit(entry->d_name[0]) &&
                ARRAY_PUSH(tids, (pid_t)strtol(entry->d_name, NULL, 10)) < 0)
                return -ENOMEM;
            next += entry->d_reclen;
        }
    }
    return tids->count ? 0 : -ESRCH;
}

int procfs_threads(int dir, pid_list *tids)
{
    return list_ids(dir, "task", tids);
}

int procfs_processes(pid_list *pids)
{
    return list_ids(AT_FDCWD, "/proc", pids);
}

int procfs_children(int dir, pid_list *pids)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    pid_list tids = {0};
    int result = procfs_threads(dir, &tids);
    pids->count = 0;
    ARRAY_EACH (tid, &tids) {
        char name[48];
        snprintf(name, sizeof name, "task/%d/children", *tid);
        if (procfs_read(dir, name, &text) < 0)
            continue;
        char *next = text.items;
        for (pid_t pid; result == 0 && (pid = (pid_t)strtol(next, &next, 10)) > 0;)
            result = ARRAY_PUSH(pids, pid);
    }
    ARRAY_FREE(&tids);
    return result;
}

void procfs_command(int dir, char *command, size_t bytes)
{
    AUTO_CLOSE int fd = openat(dir, "cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, command, bytes - 1);
    while (length > 0 && (command[length - 1] == '\0' || command[length - 1] == ' '))
        length--;
    for (ssize_t i = 0; i < length; i++)
        if (!command[i])
            command[i] = ' ';
    command[length > 0 ? length : 0] = '\0';
}

pid_t procfs_last_pid(void)
{
    char line[96];
    read_line(AT_FDCWD, "/proc/loadavg", line, sizeof line);
    const char *last = strrchr(line, ' ');
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

uint64_t procfs_auxv(int dir, uint64_t type)
{
    uint64_t entries[64][2];
    AUTO_CLOSE int fd = openat(dir, "auxv", O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, entries, sizeof entries);
    for (ssize_t i = 0; i < got / (ssize_t)sizeof entries[0]; i++)
        if (entries[i][0] == type)
            return entries[i][1];
    return 0;
}
