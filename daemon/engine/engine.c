/* The choice of an engine. */
#include "daemon/engine/engine.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/engine/auto_engine.h"
#include "daemon/engine/bpf/bpf_engine.h"
#include "daemon/engine/bpf/rights.h"
#include "daemon/engine/signal/signal_engine.h"
#include "daemon/target/kernel.h"

static const char *const SCOPE_OPTIONS[] = {
    [SCOPE_CGROUP] = "--cgroup", [SCOPE_UNIT] = "--unit", [SCOPE_ALL] = "--all"};

/* The option that only BPF can serve, or NULL. */
static const char *demand(const struct sampling *sampling, enum scope_kind scope)
{
    if (sampling->engine == ENGINE_BPF)
        return "--engine bpf";
    return SCOPE_OPTIONS[scope] ?: sampling->kernel ? "--kernel" : NULL;
}

static int check_demand(const struct sampling *sampling, const char *option, struct error *error)
{
    struct error cause;
    if (sampling->engine == ENGINE_SIGNAL)
        return error_set(error, -EINVAL, "%s needs the BPF engine; leave out --engine signal",
                         option);
    int result = rights_check_daemon(&cause);
    return result < 0 ? error_set(error, result, "%s needs BPF, but %s", option, cause.message) : 0;
}

/* Naming a signal is asking for signals. */
static bool may_choose_bpf(const struct sampling *sampling)
{
    return sampling->engine == ENGINE_AUTO && sampling->signal == SIGNAL_AUTO &&
           rights_check_daemon(NULL) == 0;
}

/* Why BPF would be better for any target, or NULL. */
static const char *preference(const struct sampling *sampling)
{
    if (sampling->rate_hz > kernel_tick_hz())
        return "the rate is above the kernel's tick";
    if (!kernel_timers_use_task_work())
        return "on this kernel a signal could interrupt a system call";
    return NULL;
}

bool engine_begins_with_bpf(const struct sampling *sampling)
{
    return demand(sampling, SCOPE_PROCESS) || (may_choose_bpf(sampling) && preference(sampling));
}

int engine_check(const struct sampling *sampling, struct error *error)
{
    const char *option = demand(sampling, SCOPE_PROCESS);
    return option ? check_demand(sampling, option, error) : 0;
}

int engine_create(const struct engine_context *context, struct engine **engine, struct error *error)
{
    const struct sampling *sampling = &context->sampling;
    const char *option = demand(sampling, context->scope.kind);
    if (option) {
        char reason[32];
        snprintf(reason, sizeof reason, "for %s", option);
        return check_demand(sampling, option, error)
                   ?: bpf_engine_create(context,
                                        sampling->engine == ENGINE_BPF ? "as asked" : reason, false,
                                        engine, error);
    }
    if (may_choose_bpf(sampling))
        return auto_engine_create(context, preference(sampling), engine, error);
    if (sampling->rate_hz > kernel_tick_hz())
        profile_add_note(&context->intake->store->profile,
                         "Signals come at most at the kernel's tick, %u Hz, so the rate is capped "
                         "there and each stack weighs several periods. BPF gives the full rate: "
                         "use --engine bpf, as root or with CAP_BPF and CAP_PERFMON.",
                         kernel_tick_hz());
    return signal_engine_create(context, engine, error);
}
