/* Shares a signal with the program: whatever is not a tick goes where it would have gone. */
#include "daemon/agent/state.h"

static struct displaced *displaced_for(int signal)
{
    return &agent_lasting.displaced[signal == SIGPROF];
}

static struct kernel_sigaction action_for(int signal)
{
    struct kernel_sigaction action = {0};
    SYSCALL(rt_sigaction, signal, NULL, &action, 8);
    return action;
}

static bool is_function(const struct kernel_sigaction *action)
{
    return (uintptr_t)action->handler > (uintptr_t)SIG_IGN;
}

int signals_install(int signal, bool may_chain)
{
    struct displaced *displaced = displaced_for(signal);
    struct kernel_sigaction old = action_for(signal);
    if (old.handler == handler_entry) /* the program has put back what it once saved */
        old = displaced->action;
    else if (is_function(&old) && displaced->escaped)
        return -ELOOP;
    if (is_function(&old) && !may_chain)
        return -EEXIST;
    *displaced = (struct displaced){.action = old};
    struct kernel_sigaction action = {
        .handler = handler_entry,
        .flags = SA_SIGINFO | SA_ONSTACK | KERNEL_SA_RESTORER |
                 (is_function(&old) ? old.flags & SA_RESTART : SA_RESTART),
        .restorer = agent_restorer,
        .mask = UINT64_MAX,
    };
    agent_lasting.notice.signal = signal;
    agent_lasting.notice.signal_taken = agent_lasting.notice.chained_to = false;
    agent_lasting.notice.no_syscalls = false;
    return (int)SYSCALL(rt_sigaction, signal, &action, NULL, 8);
}

bool signals_installed(void)
{
    return action_for(agent_lasting.notice.signal).handler == handler_entry;
}

void signals_restore(void)
{
    int signal = atomic_exchange(&agent_lasting.notice.signal, 0);
    if (!signal)
        return;
    struct displaced *displaced = displaced_for(signal);
    struct kernel_sigaction now = action_for(signal);
    if (now.handler != handler_entry) {
        displaced->escaped = is_function(&now);
        return;
    }
    /* Ignoring a signal discards it where it is pending, as a deleted timer's may still be. */
    struct kernel_sigaction ignore = {.handler = (void *)SIG_IGN};
    if (!is_function(&displaced->action) && signal == SIGPROF)
        SYSCALL(rt_sigaction, signal, &ignore, NULL, 8);
    SYSCALL(rt_sigaction, signal, &displaced->action, NULL, 8);
}

/* Sends a signal to the process again. Only a thread's own id may keep the sender's details. */
static void requeue(int signal, siginfo_t *info)
{
    SYSCALL(rt_sigqueueinfo, SYSCALL(gettid), signal, info);
}

/* A tick that fell due during a call would end the system call that the thread goes back to. */
void signals_discard_ticks(void)
{
    int signal = agent_lasting.notice.signal;
    if (!signal)
        return;
    uint64_t set = mask_of(signal);
    struct timespec now = {0};
    siginfo_t info = {0};
    while (SYSCALL(rt_sigtimedwait, &set, &info, &now, 8) == signal) {
        if (!slot_of(&info)) {
            requeue(signal, &info);
            return;
        }
    }
}

/* Whether this thread would be blocking the signal, were it not for the agent. */
static bool is_held_open(const ucontext_t *context)
{
    if (!agent_lasting.opened_mask)
        return false;
    long tid = SYSCALL(gettid);
    for (uint32_t i = 0; i < agent_state.slot_count; i++)
        if (agent_state.slots[i].tid == tid)
            return agent_state.slots[i].opened_mask;
    return context->uc_sigmask.__val[0] == (agent_lasting.opened_mask & ~mask_of(SIGKILL));
}

void signals_pass_on(int signal, siginfo_t *info, ucontext_t *context)
{
    struct kernel_sigaction *action = &displaced_for(signal)->action;
    /* If not, the program's own handler has passed it here, and has dealt with it. Under a filter
     * the least is done in the same way. */
    bool installed =
        !agent_lasting.notice.no_syscalls && action_for(signal).handler == handler_entry;
    if (installed && is_held_open(context)) {
        context->uc_sigmask.__val[0] |= mask_of(signal);
        agent_lasting.notice.signal_taken = true;
        requeue(signal, info);
    } else if (is_function(action)) {
        void (*handler)(int, siginfo_t *, void *) = action->handler;
        uint64_t mask = context->uc_sigmask.__val[0] | action->mask | mask_of(signal);
        if (action->flags & SA_RESETHAND)
            action->handler = (void *)SIG_DFL;
        if (installed)
            SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, 8);
        handler(signal, info, context);
    } else if (installed && signal == SIGPROF && action->handler == (void *)SIG_DFL) {
        SYSCALL(rt_sigaction, signal, action, NULL, 8);
        requeue(signal, info);
    }
}

bool signals_want_altstack(void)
{
    for (int signal = 1; signal < _NSIG; signal++) {
        struct kernel_sigaction action = action_for(signal);
        if (action.handler == handler_entry ? is_function(&displaced_for(signal)->action)
                                            : is_function(&action) && action.flags & SA_ONSTACK)
            return true;
    }
    return false;
}

bool signals_would_interrupt(const struct agent_call *call)
{
    uint64_t pending = 0;
    if (call->interruption != INTERRUPT_NEVER)
        SYSCALL(rt_sigpending, &pending, 8);
    for (pending &= ~call->mask; pending; pending &= pending - 1) {
        struct kernel_sigaction action = action_for(__builtin_ctzll(pending) + 1);
        if (is_function(&action) && action.handler != handler_entry &&
            (call->interruption == INTERRUPT_ALWAYS || !(action.flags & SA_RESTART)))
            return true;
    }
    return false;
}
