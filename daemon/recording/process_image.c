/* The program that a process is running: the right to look at it, its memory and its mappings. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "common/abi/pages.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/recording/process.h"
#include ARCH_HEADER(common/symbols/machine)

enum {
    REFRESH_SHARE = 25, /* reading mappings takes at most one part in so many of the time */
    STACK_MARGIN_BYTES = 64 << 10,
    CONTROL_BLOCK_BYTES = 1792,
    GUARD_MAX_BYTES = 64 << 10,
    MAIN_STACK_MAX_BYTES = 120 << 20, /* the kernel maps nothing within 128 MB of its top */
};
#define ACCESS_LIFE_NS (100 * NS_PER_MS)
#define REFRESH_BURST_NS NS_PER_S

static bool has_memory(int dir)
{
    return procfs_auxv(dir, AT_PAGESZ) != 0;
}

static void choose_view(struct process *process)
{
    cleanup_close(&process->view);
    pid_list tids = {0};
    if (process->stat.state == 'Z')
        procfs_threads(process->dir, &tids);
    ARRAY_EACH (tid, &tids) {
        /* Only /proc/TID has map_files. The second look shows that the id was still this process's.
         */
        AUTO_CLOSE int view = procfs_open(*tid), same = procfs_open_thread(process->dir, *tid);
        if (process->view < 0 && view >= 0 && same >= 0 && has_memory(view))
            process->view = take_fd(&view);
    }
    ARRAY_FREE(&tids);
    if (process->view < 0)
        process->view = fcntl(process->dir, F_DUPFD_CLOEXEC, 0);
}

bool process_image_stands(const struct process *process)
{
    /* Nothing is mapped at 0, which is an error; only a dead address space is at its end. */
    char byte;
    return process->memory >= 0 && pread(process->memory, &byte, 1, 0) != 0;
}

bool process_peek(const struct process *process, uint64_t address, void *bytes, size_t count)
{
    return procfs_peek(process->memory, address, bytes, count);
}

void process_poke(const struct process *process, uint64_t address, const void *bytes, size_t count)
{
    (void)!pwrite(process->memory, bytes, count, (off_t)address);
}

int process_read_maps(struct process *process, struct procfs_text *text)
{
    int result = procfs_read(process->view, "maps", text);
    if (result == -ESRCH || (result == 0 && !text->count)) {
        process_read_stat(process);
        choose_view(process);
        result = procfs_read(process->view, "maps", text);
    }
    return result == 0 && (!text->count || !process_image_stands(process)) ? -ESRCH : result;
}

static void note_main_stack(struct process *process, const struct maps_entry *entry, uint64_t below)
{
    /* It grows on demand, down to its limit. Above stack_start lie arguments and environment. */
    struct rlimit limit = {0};
    prlimit(process->pid, RLIMIT_STACK, NULL, &limit);
    uint64_t low = entry->end -
                   (limit.rlim_cur < MAIN_STACK_MAX_BYTES ? limit.rlim_cur : MAIN_STACK_MAX_BYTES) +
                   STACK_MARGIN_BYTES;
    uint64_t start = process->stat.stack_start;
    process->main_stack.low = low < entry->start && low > below + (2 << 20) ? low : entry->start;
    process->main_stack.high =
        start > entry->start && start + 16 < entry->end ? start + 16 : entry->end;
}

static int parse_maps(struct process *process, char *text, struct address_space *space)
{
    struct maps_entry entry, below = {0};
    process->thread_stacks.count = 0;
    for (int result = 0; maps_next(&text, &entry); below = entry) {
        bool guarded = below.end == entry.start && !strcmp(below.access, "---p") && !below.inode;
        if (!strcmp(entry.path, "[stack]"))
            note_main_stack(process, &entry, below.end);
        else if (entry.access[1] == 'w' && !entry.inode && guarded)
            result =
                ARRAY_PUSH(&process->thread_stacks, (struct stack_range){entry.start, entry.end});
        /* Only its heap hooks put the agent on the program's stacks, but BPF samples all of it. */
        if (result == 0 && entry.access[2] == 'x' &&
            (process->context->has_hooks || process->context->closed ||
             !address_space_is_agent(&entry)))
            result = address_space_add(space, process->view, &entry, process->space);
        if (result < 0)
            return result;
    }
    return 0;
}

static int read_space(struct process *process)
{
    AUTO(procfs_text_deinit) struct procfs_text text = {0};
    int result = process_read_maps(process, &text);
    if (result < 0)
        return result;
    struct address_space *space = address_space_create(process->context->modules);
    result = space ? parse_maps(process, text.items, space) : -ENOMEM;
    if (result < 0 || address_space_equal(space, process->space) ||
        !process_image_stands(process)) {
        address_space_release(space);
        return result;
    }
    address_space_seal(space, process->entry_point);
    address_space_watch_generated(space, process->view, process->pid, process->space);
    address_space_release(process->previous_space);
    process->previous_space = process->space;
    process->space = space;
    process->space_serial++;
    process->refreshed_ns = clock_now_ns();
    return 0;
}

bool process_refresh(struct process *process)
{
    uint64_t now_ns = clock_now_ns();
    if (process->memory < 0 || process->refresh_debt_ns > now_ns + REFRESH_BURST_NS)
        return false;
    uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    int result = read_space(process);
    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    process->refresh_debt_ns =
        (process->refresh_debt_ns > now_ns ? process->refresh_debt_ns : now_ns) +
        cost_ns * REFRESH_SHARE;
    return result == 0;
}

bool process_mapping_stands(const struct process *process, const struct mapping *mapping)
{
    char name[64], path[PATH_MAX];
    snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    ssize_t length = readlinkat(process->view, name, path, sizeof path - 1);
    if (length < 0)
        return errno != ENOENT;
    path[length] = '\0';
    return !strcmp(path, mapping->image->path);
}

static bool imports_dlclose(const struct address_space *space)
{
    ARRAY_EACH (mapping, &space->mappings)
        if (mapping->has_elf &&
            module_imports(mapping->image->module, (const char *const[]){"dlclose", NULL}))
            return true;
    return false;
}

bool process_code_may_change(struct process *process)
{
    bool uses_plugin = false;
    ARRAY_EACH (mapping, &process->space->mappings)
        uses_plugin |= mapping->used && !mapping->pinned;
    if (uses_plugin && process->unloads_serial != process->space_serial) {
        process->unloads_serial = process->space_serial;
        process->unloads = imports_dlclose(process->space);
    }
    return process->space->generated || (uses_plugin && process->unloads);
}

/* The kernel merges neighbouring mappings, so one that holds a thread's control block may also hold
 * memory that is freed later. glibc and musl keep the start of the stack's own block in there. */
static bool is_own_stack(const struct process *process, uint64_t low, uint64_t thread_pointer)
{
    uint64_t words[CONTROL_BLOCK_BYTES / 8];
    ssize_t bytes = pread(process->memory, words, sizeof words,
                          (off_t)thread_pointer + MACHINE_CONTROL_BLOCK_OFFSET);
    for (ssize_t i = 0; i < bytes / 8; i++)
        if (words[i] % PAGE_MIN_BYTES == 0 && low - words[i] <= GUARD_MAX_BYTES)
            return true;
    return false;
}

struct stack_range process_stack(const struct process *process, uint64_t sp,
                                 uint64_t thread_pointer)
{
    if (sp >= process->main_stack.low && sp < process->main_stack.high)
        return process->main_stack;
    /* glibc and musl put a thread's control block on top of its stack, in the same mapping. */
    ARRAY_EACH (stack, &process->thread_stacks) {
        if (sp < stack->low || sp >= thread_pointer || thread_pointer > stack->high ||
            !is_own_stack(process, stack->low, thread_pointer))
            continue;
        /* A runtime may yet put guard pages of its own at the far end. */
        uint64_t margin = (thread_pointer - stack->low) / 4;
        return (struct stack_range){stack->low +
                                        (margin < STACK_MARGIN_BYTES ? margin : STACK_MARGIN_BYTES),
                                    thread_pointer};
    }
    return (struct stack_range){0};
}

static bool is_32_bit(int view)
{
    unsigned char identity[EI_NIDENT];
    AUTO_CLOSE int fd = openat(view, "exe", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, identity, sizeof identity) == sizeof identity &&
           identity[EI_CLASS] == ELFCLASS32;
}

static int open_image(struct process *process, struct error *error)
{
    pid_t pid = process->pid;
    const struct procfs_stat *stat = &process->stat;
    if (process_read_stat(process) < 0)
        return error_set(error, -ESRCH, "process %d has exited", pid);
    if (stat->kernel_thread)
        return error_set(error, -ENOEXEC, "%d is a kernel thread: it has no user code to sample",
                         pid);
    if (procfs_is_zombie(stat))
        return error_set(
            error, -ESRCH,
            "process %d is a zombie: it has exited, and its parent %d has yet to wait for it", pid,
            stat->parent);
    choose_view(process);
    /* The check comes after the open and the mappings after both, so all are of one image. */
    process->memory = openat(process->view, "mem", O_RDWR | O_CLOEXEC);
    int failure = process->memory < 0 ? -errno : 0;
    int result = access_check(&process->context->owner, pid, error);
    if (result < 0)
        return result;
    if (failure)
        return error_system(error, failure, "cannot open the memory of process %d", pid);
    if (is_32_bit(process->view))
        return error_set(error, -ENOEXEC,
                         "process %d is a 32-bit program; profd samples only 64-bit ones", pid);
    process->entry_point = procfs_auxv(process->view, AT_ENTRY);
    if (!process->entry_point)
        return error_set(error, -EAGAIN, "process %d is in the middle of an exec; try again", pid);
    process->random_bytes = procfs_auxv(process->view, AT_RANDOM);
    result = read_space(process);
    if (result == 0 && !process->space)
        result = -ESRCH;
    return result < 0 ? error_system(error, result == -ESRCH ? -EAGAIN : result,
                                     "cannot read the mappings of process %d", pid)
                      : 0;
}

int process_open(struct process *process, struct error *error)
{
    int result = open_image(process, error);
    if (result < 0)
        process_close(process);
    process->checked_ns = clock_now_ns();
    if (result == -EPERM || result == -EACCES)
        process->refused = LOSS_DENIED;
    else
        process->refused = result == -ENOEXEC ? LOSS_UNSUPPORTED : LOSS_NONE;
    return result;
}

bool process_access_is_stale(const struct process *process)
{
    return process->memory >= 0 && clock_now_ns() - process->checked_ns > ACCESS_LIFE_NS &&
           !access_is_admin(&process->context->owner);
}

bool process_has_shut_out(struct process *process)
{
    if (!process_access_is_stale(process))
        return false;
    process->checked_ns = clock_now_ns();
    return access_check(&process->context->owner, process->pid, NULL) == -EPERM;
}

void process_close(struct process *process)
{
    cleanup_close(&process->memory);
    cleanup_close(&process->view);
    address_space_release(TAKE(process->space));
    address_space_release(TAKE(process->previous_space));
    ARRAY_FREE(&process->thread_stacks);
    process->main_stack = (struct stack_range){0};
}

void process_ask_for_main_rows(struct process *process)
{
    ARRAY_EACH (mapping, &process->space->mappings)
        if (mapping->has_elf &&
            (process->entry_point - mapping->start < mapping->end - mapping->start ||
             !strncmp(module_soname(mapping->image->module), "libc.so", 7)))
            address_space_use(process->space, mapping);
}
