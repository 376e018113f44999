#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/engine/bpf/probe_private.h"

#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU /* the kernel's PROC_PID_INIT_INO */
#define RING_SPAN_NS (100 * NS_PER_MS)    /* the ring holds usual samples of so long */
#define DEBUG_VARIABLE "PROFD_BPF_LOG"
enum {
    USUAL_SAMPLE_BYTES = 16 << 10,
    RING_MIN_BYTES = 4 << 20,
    RING_MAX_BYTES = 64 << 20,
    CHANGE_BUFFER_BYTES = 256 << 10,
    /* The clocks run fast by one part in so many, so that they never keep step with the kernel's
     * tick or a program's timer. The weigher drops the excess. */
    CLOCK_DRIFT = 127,
};

extern const char full_object[], full_object_end[], plain_object[], plain_object_end[];

static int print_log(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level == LIBBPF_WARN && getenv(DEBUG_VARIABLE) ? vfprintf(stderr, format, arguments) : 0;
}

static uint32_t choose_ring_bytes(uint64_t period_ns)
{
    uint64_t wanted = sysconf(_SC_NPROCESSORS_ONLN) * USUAL_SAMPLE_BYTES * RING_SPAN_NS / period_ns;
    uint32_t bytes = RING_MIN_BYTES;
    while (bytes < wanted && bytes < RING_MAX_BYTES)
        bytes *= 2;
    return bytes;
}

static struct bpf_map *find_map(const struct probe *probe, const char *name)
{
    return bpf_object__find_map_by_name(probe->object, name);
}

static int load(struct probe *probe)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "profd");
    probe->object =
        settings_are_plain(&probe->settings)
            ? bpf_object__open_mem(plain_object, plain_object_end - plain_object, &options)
            : bpf_object__open_mem(full_object, full_object_end - full_object, &options);
    if (!probe->object)
        return -errno;
    probe->sampler = bpf_object__find_program_by_name(probe->object, "profd_sample");
    bpf_program__set_autoload(bpf_object__find_program_by_name(probe->object, "profd_move"),
                              probe->settings.cover == COVER_CGROUP);
    return bpf_map__set_initial_value(find_map(probe, ".rodata.settings"), &probe->settings,
                                      sizeof probe->settings)
               ?: bpf_map__set_max_entries(find_map(probe, "ring"), probe->settings.ring_bytes)
               ?: bpf_object__load(probe->object);
}

static int attach_tracepoints(struct probe *probe)
{
    struct bpf_program *program;
    bpf_object__for_each_program(program, probe->object)
    {
        if (program == probe->sampler || !bpf_program__autoload(program))
            continue;
        if (ARRAY_RESERVE(&probe->links, probe->links.count + 1) < 0)
            return -ENOMEM;
        struct bpf_link *link = bpf_program__attach(program);
        if (!link)
            return -errno;
        probe->links.items[probe->links.count++] = link;
    }
    return 0;
}

/* One event on each CPU is both its clock and the source of its changes of code. */
static int open_buffers(struct probe *probe, uint64_t period_ns)
{
    struct perf_event_attr clock = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof clock,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns - period_ns / CLOCK_DRIFT,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .exclude_idle = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    probe->clocks = perf_buffer__new_raw(bpf_map__fd(find_map(probe, "clocks")),
                                         CHANGE_BUFFER_BYTES / getpagesize(), &clock,
                                         probe_take_change, probe, NULL);
    if (probe->clocks)
        probe->ring =
            ring_buffer__new(bpf_map__fd(find_map(probe, "ring")), probe_take_event, probe, NULL);
    return probe->ring ? 0 : -errno;
}

static int set_up(struct probe *probe, uint64_t period_ns, struct error *error)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != INITIAL_PID_NAMESPACE)
        probe->settings.pid_namespace = namespace.st_ino;
    probe->settings.ring_bytes = choose_ring_bytes(period_ns);
    libbpf_set_print(print_log);
    int result = load(probe) ?: attach_tracepoints(probe);
    if (result < 0)
        return error_set(error, result,
                         "the kernel refused profd's BPF programs (%s); they need Linux 5.15 or "
                         "later with CONFIG_BPF_EVENTS, and no lockdown. With " DEBUG_VARIABLE
                         "=1, profd prints the kernel's reasons",
                         strerror(-result));
    probe->members = bpf_map__fd(find_map(probe, "members"));
    probe->losses = bpf_map__fd(find_map(probe, "losses"));
    probe->counters = bpf_map__fd(find_map(probe, ".bss"));
    result = open_buffers(probe, period_ns);
    if (result == -EACCES)
        return error_set(error, result,
                         "the kernel denies profd perf events: run it as root (sudo), or set "
                         "kernel.perf_event_paranoid to 2, since above that some distributions' "
                         "kernels do not accept CAP_PERFMON");
    if (result < 0)
        return error_set(
            error, result,
            "cannot open a perf clock on each CPU (%s); each takes a descriptor, and "
            "260 KB of locked memory unless profd has CAP_IPC_LOCK: see `ulimit -n -l`",
            strerror(-result));
    return 0;
}

int probe_create(const struct probe_options *options, struct probe **result, struct error *error)
{
    struct probe *probe = calloc(1, sizeof *probe);
    if (!probe)
        return error_system(error, -ENOMEM, "cannot load the BPF programs");
    probe->settings = options->settings;
    int failure = set_up(probe, options->period_ns, error);
    if (failure < 0)
        probe_destroy(probe);
    else
        *result = probe;
    return failure;
}

void probe_destroy(struct probe *probe)
{
    if (!probe)
        return;
    ARRAY_EACH (link, &probe->links)
        bpf_link__destroy(*link);
    ARRAY_FREE(&probe->links);
    perf_buffer__free(probe->clocks);
    ring_buffer__free(probe->ring);
    bpf_object__close(probe->object);
    code_log_deinit(&probe->log);
    free(probe);
}

static int tell_clocks(struct probe *probe, unsigned long request, int argument)
{
    int result = 0;
    for (size_t i = 0; i < perf_buffer__buffer_cnt(probe->clocks); i++)
        if (ioctl(perf_buffer__buffer_fd(probe->clocks, i), request, argument) < 0)
            result = -errno;
    return result;
}

int probe_start_sampling(struct probe *probe)
{
    return tell_clocks(probe, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(probe->sampler));
}

void probe_stop_sampling(struct probe *probe)
{
    tell_clocks(probe, PERF_EVENT_IOC_DISABLE, 0);
}

int probe_add_member(struct probe *probe, pid_t pid)
{
    return probe->settings.cover == COVER_ALL
               ? 0
               : bpf_map_update_elem(probe->members, &pid, &(uint8_t){1}, BPF_ANY);
}

void probe_remove_member(struct probe *probe, pid_t pid)
{
    if (probe->settings.cover != COVER_ALL)
        bpf_map_delete_elem(probe->members, &pid);
}

int probe_set_cgroup(struct probe *probe, uint64_t id)
{
    return bpf_map_update_elem(bpf_map__fd(find_map(probe, "cgroup_id")), &(uint32_t){0}, &id,
                               BPF_ANY);
}
