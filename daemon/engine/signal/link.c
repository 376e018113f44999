#include "daemon/engine/signal/link.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/random.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

#define EAGER_NS (3 * NS_PER_MS)
#define OVERDUE_NS (20 * NS_PER_MS)
#define STUB_REST_NS (5 * NS_PER_S)  /* its thread had two more instructions to run */
#define STUB_LIFE_NS (60 * NS_PER_S) /* its thread has died, or has left it by longjmp */

/* Handlers that say nothing of a stack's room: those of faults, and glibc's own two. */
#define FAULT_SIGNALS                                                                              \
    (signal_bit(SIGILL) | signal_bit(SIGTRAP) | signal_bit(SIGABRT) | signal_bit(SIGBUS) |         \
     signal_bit(SIGFPE) | signal_bit(SIGSEGV) | signal_bit(SIGSYS) | signal_bit(32) |              \
     signal_bit(33))

void link_deinit(struct link *link)
{
    ARRAY_EACH (call, &link->calls) {
        tracer_cancel(link->tracer, *call);
        free(*call);
    }
    ARRAY_FREE(&link->calls);
    if (link->process->caller == link)
        link->process->caller = NULL;
}

bool link_filters_are_safe(const struct link *link, const struct procfs_status *thread)
{
    return !thread->seccomp || (thread->seccomp == SECCOMP_MODE_FILTER && thread->seccomp_filters &&
                                thread->seccomp_filters <= link->safe_filters);
}

static uint64_t reply_address(const struct link *link, uint32_t stub)
{
    return link->placement.base + AGENT_STATE_OFFSET + stub * sizeof(struct agent_reply);
}

static bool blocks_everything(uint64_t mask)
{
    return (mask | signal_bit(SIGKILL) | signal_bit(SIGSTOP)) == UINT64_MAX;
}

static int read_status(const struct link_call *call, struct procfs_status *status)
{
    AUTO_CLOSE int dir = procfs_open_thread(call->link->process->dir, call->request.tid);
    return dir < 0 ? dir : procfs_status(dir, status);
}

/* The first stub that its thread is sure to have left, or else the one used longest ago. */
static int take_stub(struct link *link)
{
    struct agent_reply replies[AGENT_STUB_COUNT];
    if (!process_peek(link->process, reply_address(link, 0), replies, sizeof replies))
        return -ESRCH;
    uint64_t now_ns = clock_now_ns();
    ARRAY_EACH (call, &link->calls)
        if ((*call)->state == CALL_RUNNING)
            replies[(*call)->request.call.stub] =
                (struct agent_reply){.in_stub = true, .launched_ns = now_ns};
    int best = -EAGAIN;
    for (int i = 0; i < AGENT_STUB_COUNT; i++) {
        uint64_t age_ns = now_ns - replies[i].launched_ns;
        if (!replies[i].in_stub && age_ns > STUB_REST_NS)
            return i;
        if ((!replies[i].in_stub || age_ns > STUB_LIFE_NS) &&
            (best < 0 || replies[i].launched_ns < replies[best].launched_ns))
            best = i;
    }
    return best;
}

/* Fits the call to the thread as it turned out to be. */
static void adapt(struct link_call *call, const struct stopped_thread *thread,
                  struct errand *errand)
{
    struct link_request *request = &call->request;
    uint64_t bit = request->signal ? signal_bit(request->signal) : 0;
    errand->new_mask = thread->stop->mask;
    if (request->call.operation == AGENT_ARM) {
        struct stack_range stack = {0};
        if (request->knows_stack)
            stack =
                process_stack(thread->process, hijack_sp(thread), hijack_thread_pointer(thread));
        request->call.arm.stack_low = stack.low;
        request->call.arm.stack_high = stack.high;
        /* The thread is sent somewhere all the same: only a stub mends what the stop has done. */
        call->declined = thread->stop->mask & bit &&
                         (!request->call.arm.open_mask ||
                          (blocks_everything(thread->stop->mask) && !request->insist));
        request->call.arm.open_mask = thread->stop->mask & bit;
        if (!call->declined)
            errand->new_mask &= ~bit;
    } else if (request->has_opened_mask && thread->stop->mask == request->opened_mask) {
        errand->new_mask |= bit;
    }
    errand->call = request->call;
    if (call->declined)
        errand->call.operation = AGENT_RELEASE;
}

static int send_call(struct link_call *call, const struct stopped_thread *thread)
{
    struct link *link = call->link;
    uint64_t base = link->placement.base;
    int result =
        link->placement.state == PLACEMENT_BLANK ? placement_load(&link->placement, thread) : 0;
    int stub = result < 0 ? result : take_stub(link);
    if (stub < 0)
        return stub;
    call->request.call.stub = stub;
    struct errand errand = {
        .stub = base + AGENT_CODE_BYTES + stub * AGENT_STUB_BYTES,
        .stub_bytes = AGENT_STUB_BYTES,
        .function = placement_entry(&link->placement),
        .address = base + AGENT_BYTES - stub * AGENT_CALL_STACK_BYTES,
        .busy_flag = reply_address(link, stub) + offsetof(struct agent_reply, in_stub),
    };
    adapt(call, thread, &errand);
    struct agent_reply reply = {
        .state = REPLY_LAUNCHED, .in_stub = true, .launched_ns = clock_now_ns()};
    result = hijack_write(thread, reply_address(link, stub), &reply, sizeof reply);
    return result < 0 ? result : hijack_send(thread, &errand);
}

static int send_mapping(struct link_call *call, const struct stopped_thread *thread,
                        const struct procfs_status *status)
{
    struct errand errand = {.address = call->link->placement.base};
    int result = placement_find_padding(thread->process, thread->tid, &errand);
    if (result < 0)
        return result;
    /* This stub cannot tell whether a signal should end the system call that it resumes. */
    if (status->pending & ~status->blocked || hijack_pc(thread) - errand.stub < errand.stub_bytes)
        return -EAGAIN;
    call->maps = true;
    return hijack_send(thread, &errand);
}

/* In the handler or in a call, perhaps by way of the vDSO's clock. Both block every signal. The end
 * of a stub does not, and may be finishing a transfer that this stop has cut once more. */
static bool is_in_agent(const struct link_call *call, const struct stopped_thread *thread)
{
    if (!blocks_everything(thread->stop->mask))
        return false;
    const struct mapping *mapping = address_space_find(thread->process->space, hijack_pc(thread));
    bool in_vdso = mapping && mapping->image && !mapping->image->identity.inode;
    return hijack_pc(thread) - call->link->placement.base < AGENT_TEXT_BYTES ||
           (in_vdso && !call->request.insist);
}

static int launch(struct link_call *call, const struct thread_stop *stop)
{
    struct link *link = call->link;
    struct stopped_thread thread = {link->process, link->tracer, call->request.tid, stop};
    struct procfs_status status;
    if (read_status(call, &status) < 0 || !process_image_stands(link->process))
        return -EAGAIN;
    if (stop->filters.known) {
        link->filters = link->needs == CALLS_OF_HOOKS ? stop->hook_filters : stop->filters;
        if (!seccomp_allows(link->filters))
            return -EKEYREJECTED;
        link->safe_filters = MAX(link->safe_filters, status.seccomp_filters);
    }
    if (!link_filters_are_safe(link, &status))
        return -EKEYREJECTED;
    int result = hijack_inspect(&thread);
    if (result < 0)
        return result;
    call->mask = stop->mask;
    call->thread_pointer = hijack_thread_pointer(&thread);
    thread.has_handlers =
        !link->is_go &&
        status.caught & ~stop->mask & ~(FAULT_SIGNALS | signal_bit(SIGPROF) | signal_bit(SIGURG));
    call->request.call.locked_memory = status.locked_bytes != 0;
    if (link->placement.state == PLACEMENT_NONE)
        return send_mapping(call, &thread, &status);
    return is_in_agent(call, &thread) ? -EAGAIN : send_call(call, &thread);
}

static void finish(struct link_call *call, int result)
{
    call->state = CALL_OVER;
    call->result = result;
}

static void visit(void *context, const struct thread_stop *stop, int failure)
{
    struct link_call *call = context;
    int result = stop ? launch(call, stop) : failure;
    call->state = CALL_RUNNING;
    call->since_ns = clock_now_ns();
    call->overdue_ns = call->since_ns + OVERDUE_NS;
    if (result < 0)
        finish(call, result == -ESRCH ? -EAGAIN : result);
}

uint64_t link_new_session_id(void)
{
    uint64_t id;
    if (getrandom(&id, sizeof id, 0) < 0)
        id = clock_now_ns();
    return id | 1;
}

int link_request(struct link *link, const struct link_request *request)
{
    struct process *process = link->process;
    /* Another link may have placed the agent meanwhile. */
    bool outdated = link->placement.state != PLACEMENT_LOADED && process->last_caller &&
                    process->last_caller != link;
    if (link_must_wait(link) || (outdated && placement_survey(process, &link->placement) < 0))
        return -EAGAIN;
    ARRAY_EACH (other, &link->calls)
        if ((*other)->request.tid == request->tid)
            return -EAGAIN;
    AUTO_FREE struct link_call *call =
        link->calls.count < LINK_MAX_CALLS ? malloc(sizeof *call) : NULL;
    if (!call || ARRAY_RESERVE(&link->calls, link->calls.count + 1) < 0)
        return -EAGAIN;
    int result = tracer_request(link->tracer, link->process->pid, request->tid, visit, call);
    if (result < 0)
        return result;
    uint64_t now_ns = clock_now_ns();
    *call = (struct link_call){link, CALL_STOPPING, *request, .since_ns = now_ns,
                               .overdue_ns = now_ns + OVERDUE_NS};
    link->calls.items[link->calls.count++] = TAKE(call);
    process->caller = process->last_caller = link;
    return 0;
}

static void poll_call(struct link_call *call, uint64_t now_ns)
{
    struct link *link = call->link;
    struct procfs_status status;
    /* Looked at first: once the thread has left the stub, what it wrote is there. */
    bool overdue = now_ns > call->overdue_ns;
    if (overdue)
        call->overdue_ns = now_ns + (now_ns - call->since_ns);
    bool gone = overdue && (read_status(call, &status) < 0 || status.state == 'Z');
    struct agent_notice notice;
    if (call->state == CALL_STOPPING) {
        if (gone)
            tracer_cancel(link->tracer, call);
    } else if (call->maps && placement_read_notice(link->process, &link->placement, &notice)) {
        link->placement.state = PLACEMENT_BLANK;
        finish(call, 0);
    } else if (call->maps && overdue && !gone && !status.tracer &&
               !blocks_everything(status.blocked)) {
        /* The holder has let it go, and it has been through the stub. */
        finish(call, -ENOMEM);
    } else if (!call->maps &&
               process_peek(link->process, reply_address(link, call->request.call.stub),
                            &call->reply, sizeof call->reply) &&
               call->reply.state == REPLY_RETURNED) {
        /* The result is stored before the state, but one read may have taken them in any order. */
        process_peek(link->process, reply_address(link, call->request.call.stub), &call->reply,
                     sizeof call->reply);
        finish(call, call->declined ? -EDEADLK : call->reply.result);
    }
    if (gone && call->state != CALL_OVER)
        finish(call, -EAGAIN);
}

uint64_t link_poll(struct link *link, uint64_t now_ns)
{
    uint64_t delay_ns = UINT64_MAX;
    ARRAY_EACH (each, &link->calls) {
        struct link_call *call = *each;
        if (call->state != CALL_OVER)
            poll_call(call, now_ns);
        if (call->state != CALL_RUNNING)
            continue;
        /* A setup that shows its memfd keeps its thread waiting for the daemon, whenever that
         * thread gets to run. */
        bool awaited = (call->request.call.operation == AGENT_SETUP ||
                        call->request.call.operation == AGENT_HEAP_SETUP) &&
                       !call->request.call.setup.inode && now_ns < call->since_ns + NS_PER_S;
        uint64_t wanted_ns = now_ns < call->since_ns + EAGER_NS ? link->calls.count * 50 * NS_PER_US
                             : awaited                          ? 400 * NS_PER_US
                                                                : 2 * EAGER_NS;
        delay_ns = wanted_ns < delay_ns ? wanted_ns : delay_ns;
    }
    return delay_ns;
}

void link_answer(struct link_call *call, bool accepted)
{
    call->reply.verdict = accepted ? VERDICT_ACCEPTED : VERDICT_REFUSED;
    process_poke_byte(call->link->process,
                      reply_address(call->link, call->request.call.stub) +
                          offsetof(struct agent_reply, verdict),
                      call->reply.verdict);
}

struct link_call link_take(struct link *link, size_t index)
{
    AUTO_FREE struct link_call *call = link->calls.items[index];
    link->calls.items[index] = link->calls.items[--link->calls.count];
    if (!link->calls.count)
        link->process->caller = NULL;
    return *call;
}
