/* The BPF programs. One takes a sample at each tick of a CPU's clock; the others report the births,
 * execs and exits of the processes that are covered. They use only what Linux 5.15 has. */
#include "daemon/engine/bpf/kernel/go_stack.h"
#include "daemon/engine/bpf/kernel/identity.h"

/* The kernel offers the helpers that read memory only to programs that say this. */
char program_license[] SEC("license") = "Dual MIT/GPL";

/* A thread is left alone for this long for each byte that was copied of it. */
#define RESPITE_NS_PER_BYTE 4

/* With any stronger order, clang 20 picks an instruction that aarch64 has only from Linux 5.18. */
static __always_inline void increment(uint32_t *counter)
{
    __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

static __always_inline void describe(struct event *event, enum event_kind kind,
                                     const struct task_struct *task, struct thread_id id,
                                     uint64_t time_ns)
{
    *event = (struct event){.time_ns = time_ns,
                            .cpu_ns = task->se.sum_exec_runtime,
                            .start_ns = task->start_time,
                            .pid = id.pid,
                            .tid = id.tid,
                            .kind = kind,
                            .lost_samples = counters.lost_samples};
    bpf_core_read(event->name, sizeof event->name, &task->comm);
}

static __always_inline void report(void *record, uint64_t bytes)
{
    if (bpf_ringbuf_output(&ring, record, bytes, BPF_RB_NO_WAKEUP))
        increment(&counters.lost_others);
}

static __always_inline void count_loss(struct thread_id id)
{
    uint32_t *count = bpf_map_lookup_elem(&losses, &id);
    if (count)
        increment(count);
    else if (bpf_map_update_elem(&losses, &id, &(uint32_t){1}, BPF_ANY))
        increment(&counters.lost_unowned);
    increment(&counters.lost_samples);
}

/* Reserves a record and copies the stack straight into it. A record's size has to be a constant, so
 * `pages` is one. The first stack never reaches the page beyond those, but the verifier cannot
 * tell. Another stack begins halfway. */
static __always_inline struct event_sample *
copy_stack(uint64_t address, uint64_t bytes, const struct other_stack *other, const uint64_t pages)
{
    struct event_sample *sample =
        bpf_ringbuf_reserve(&ring, sizeof *sample + (pages + 1) * EVENT_PAGE_BYTES, 0);
    if (!sample)
        return NULL;
    const uint64_t half = (pages + 1) / 2 * EVENT_PAGE_BYTES;
    uint64_t other_bytes = other->bytes;
    barrier_var(other_bytes);
    sample->other = *other;
    sample->other.offset = half;
    if (other_bytes - 1 >= half || bytes > half ||
        bpf_probe_read_user(sample->stack + half, (other_bytes - 1) % half + 1,
                            (const void *)other->address))
        sample->other.bytes = 0;
    /* Page by page, since a read fails as a whole. One that was never touched reads as zeros. The
     * barriers keep the compiler to arithmetic whose bounds older verifiers can follow. */
    uint64_t from = 0, to = ~address % EVENT_PAGE_BYTES;
    barrier_var(to);
    to++;
#pragma nounroll
    for (uint64_t page = 0; page <= pages && from < bytes; page++) {
        uint64_t count = (to < bytes ? to : bytes) - from - 1;
        barrier_var(count);
        bpf_probe_read_user(sample->stack + from, count % EVENT_PAGE_BYTES + 1,
                            (const void *)(address + from));
        from = to;
        to += EVENT_PAGE_BYTES;
        barrier_var(to);
    }
    return sample;
}

static __always_inline struct event_sample *reserve_sample(uint64_t address, uint64_t bytes,
                                                           const struct other_stack *other)
{
    uint64_t room = bytes > other->bytes ? bytes : other->bytes;
    if (other->bytes && room > EVENT_PAGE_BYTES)
        room *= 2;
    barrier_var(room);
    /* The last eighth is kept for births and exits, without which the books would not add up. */
    uint64_t used = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
    if (used + 2 * room > settings.ring_bytes / 8 * 7)
        return NULL;
    if (room <= EVENT_PAGE_BYTES)
        return copy_stack(address, bytes, other, 1);
    if (room <= 2 * EVENT_PAGE_BYTES)
        return copy_stack(address, bytes, other, 2);
    if (room <= 4 * EVENT_PAGE_BYTES)
        return copy_stack(address, bytes, other, 4);
    if (room <= 8 * EVENT_PAGE_BYTES)
        return copy_stack(address, bytes, other, 8);
    if (room <= 16 * EVENT_PAGE_BYTES)
        return copy_stack(address, bytes, other, 16);
    if (room <= 32 * EVENT_PAGE_BYTES)
        return copy_stack(address, bytes, other, 32);
    return copy_stack(address, bytes, other, EVENT_STACK_MAX_PAGES);
}

/* What is to be copied of the current task. */
struct plan {
    struct saved_registers registers;
    uint64_t address, bytes;
    struct other_stack other;
    enum sample_state state;
};

static __always_inline enum sample_state plan_copy(struct task_struct *task, struct plan *plan)
{
    const struct mm_struct *mm = task->mm;
    if (!may_show(task))
        return SAMPLE_DENIED;
    if (task->flags & PF_KTHREAD)
        return SAMPLE_KERNEL_ONLY;
    if (!mm)
        return SAMPLE_IN_EXIT;
    if (!mm->end_code)
        return SAMPLE_IN_EXEC;
    bpf_probe_read_kernel(&plan->registers, sizeof plan->registers,
                          (const void *)bpf_task_pt_regs(task));
    if (!plan->registers.ip && !plan->registers.sp)
        return SAMPLE_KERNEL_ONLY;
    if (is_32_bit(&plan->registers))
        return SAMPLE_32_BIT;
    bool capped;
    plan->bytes = stack_extent(task, mm->start_stack, &plan->registers, &plan->address, &capped);
    return capped ? SAMPLE_CAPPED : SAMPLE_WHOLE;
}

/* Functions that are not static are verified once, and not for every path that leads to them. */
__noinline int plan_sample(struct plan *plan)
{
    if (plan)
        plan->state = plan_copy(bpf_get_current_task_btf(), plan);
    return 0;
}

__noinline int plan_second_stack(struct plan *plan)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (plan && plan->bytes)
        plan_other_stack(task, task->mm->start_stack, plan->registers.sp, &plan->other);
    return 0;
}

__noinline int identify_current(struct thread_id *id)
{
    return id && identify(bpf_get_current_task_btf(), id);
}

SEC("perf_event")
int profd_sample(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_id id = {0};
    struct respite *respite = bpf_map_lookup_elem(&respites, &(uint32_t){0});
    if (!respite || !identify_current(&id))
        return 0;
    uint64_t now_ns = bpf_ktime_get_ns();
    if (respite->task == (uint64_t)task && now_ns < respite->until_ns) {
        increment(&counters.skipped);
        return 0;
    }
    struct plan plan = {0};
    plan_sample(&plan);
    plan_second_stack(&plan);
    struct event_sample *sample = reserve_sample(plan.address, plan.bytes, &plan.other);
    if (!sample) {
        count_loss(id);
        return 0;
    }
    describe(&sample->event, EVENT_SAMPLE, task, id, now_ns);
    sample->event.state = plan.state;
    sample->registers = plan.registers;
    sample->stack_address = plan.address;
    sample->stack_bytes = plan.bytes;
    long kernel_bytes = settings.kernel_stacks
                            ? bpf_get_stack(context, sample->kernel, sizeof sample->kernel, 0)
                            : 0;
    sample->kernel_count = kernel_bytes > 0 ? (uint64_t)kernel_bytes / sizeof *sample->kernel : 0;
    bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
    *respite = (struct respite){(uint64_t)task, now_ns + plan.bytes * RESPITE_NS_PER_BYTE};
    return 0; /* perf itself is to write nothing */
}

static __always_inline void admit(const struct task_struct *task, int32_t pid, enum event_kind kind,
                                  int32_t parent_pid)
{
    if (settings.cover != COVER_ALL &&
        bpf_map_update_elem(&members, &pid, &(uint8_t){1}, BPF_ANY)) {
        increment(&counters.left_out);
        return;
    }
    struct event_arrival arrival = {.parent_pid = parent_pid};
    describe(&arrival.event, kind, task, (struct thread_id){pid, pid}, bpf_ktime_get_ns());
    report(&arrival, sizeof arrival);
}

SEC("tp_btf/sched_process_fork")
int profd_fork(uint64_t *arguments)
{
    const struct task_struct *parent = (const void *)arguments[0];
    const struct task_struct *child = (const void *)arguments[1];
    int32_t pid = child->pid == child->tgid ? pid_of(child) : 0;
    if (!pid)
        return 0;
    int32_t parent_pid = pid_of(parent);
    if (settings.cover == COVER_ALL || (settings.cover == COVER_TREE && is_member(parent_pid)) ||
        is_in_cgroup(child))
        admit(child, pid, EVENT_FORK, parent_pid);
    else
        bpf_map_delete_elem(&members, &pid); /* a stranger has been given a member's old pid */
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int profd_move(uint64_t *arguments)
{
    const struct task_struct *task = (const void *)arguments[2];
    int32_t pid = task->pid == task->tgid ? pid_of(task) : 0;
    bool inside = is_in_cgroup(task);
    if (!pid || inside == is_member(pid))
        return 0;
    if (inside) {
        admit(task, pid, EVENT_JOINED, 0);
        return 0;
    }
    bpf_map_delete_elem(&members, &pid);
    struct event event;
    describe(&event, EVENT_LEFT, task, (struct thread_id){pid, pid}, bpf_ktime_get_ns());
    report(&event, sizeof event);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int profd_exec(uint64_t *arguments)
{
    const struct task_struct *task = (const void *)arguments[0];
    const struct mm_struct *mm = task->mm;
    struct thread_id id = {0};
    if (!mm || !identify_current(&id))
        return 0;
    uint64_t now_ns = bpf_ktime_get_ns();
    struct event_exec *exec = bpf_ringbuf_reserve(&ring, sizeof *exec, 0);
    if (!exec) {
        increment(&counters.lost_others);
        return 0;
    }
    describe(&exec->event, EVENT_EXEC, task, id, now_ns);
    uint64_t bytes = may_show(task) ? mm->arg_end - mm->arg_start : 0;
    barrier_var(bytes);
    if (bytes > EVENT_COMMAND_BYTES)
        bytes = EVENT_COMMAND_BYTES;
    exec->command_bytes =
        bpf_probe_read_user(exec->command, bytes, (const void *)mm->arg_start) ? 0 : bytes;
    bpf_ringbuf_submit(exec, BPF_RB_NO_WAKEUP);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int profd_exit(uint64_t *arguments)
{
    uint64_t address = arguments[0];
    struct thread_id id = {0};
    if (identify_current(&id) && bpf_map_update_elem(&exiting, &address, &id, BPF_ANY))
        increment(&counters.lost_others);
    return 0;
}

/* A thread's time is complete only at its last switch: before that, the scheduler has yet to add
 * what it ran since the last tick, which for a short thread is all of it. */
SEC("tp_btf/sched_switch")
int profd_switch(uint64_t *arguments)
{
    const struct task_struct *task = (const void *)arguments[1];
    if (!(task->__state & TASK_DEAD))
        return 0;
    uint64_t address = (uint64_t)task;
    const struct thread_id *id = bpf_map_lookup_elem(&exiting, &address);
    if (!id)
        return 0;
    struct event event;
    describe(&event, EVENT_EXIT, task, *id, bpf_ktime_get_ns());
    bpf_map_delete_elem(&exiting, &address);
    if (!BPF_CORE_READ(task, signal, live.counter)) {
        bool last = BPF_CORE_READ(task, signal, nr_threads) <= 1 &&
                    BPF_CORE_READ(task, group_leader, exit_state);
        event.state = last ? EXIT_LAST : EXIT_OTHERS_EXITING;
    }
    report(&event, sizeof event);
    return 0;
}
