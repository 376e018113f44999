/* Turns a program's calls on and off, by writing to its profd_abi_process. */
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "daemon/markers/source.h"
#include "daemon/target/seccomp.h"

#define GATE offsetof(struct profd_abi_process, gate)

static bool refuse(struct source *source, const char *reason, const char *detail)
{
    if (!source->refused)
        profile_add_note(&source->context->journal.intake->store->profile,
                         "The markers and labels of %s are not recorded: %s%s.",
                         source->owner.command, reason, detail);
    source->refused = true;
    return false;
}

static bool holds_here(const struct source *source, const struct profd_abi_process *state)
{
    return state->gate && (state->offer.children || state->offer.pid == source->inner_pid);
}

static bool is_ours(const struct source *source, const struct profd_abi_process *state)
{
    const struct hall *hall = source->context->hall;
    return hall && holds_here(source, state) &&
           !strncmp(state->offer.link, hall->offer.link, sizeof state->offer.link);
}

bool offer_make(struct source *source, const struct profd_abi_process *state, uint64_t now_ns)
{
    struct source_context *context = source->context;
    if (is_ours(source, state))
        return true;
    if (source->refused)
        return false;
    if (state->version != PROFD_ABI_VERSION)
        return refuse(source, "it was built with another version of profd.h", "");
    if (holds_here(source, state) && hall_stands(&state->offer)) {
        if (context->wide)
            return false;
        if (!state->offer.yields)
            return refuse(source, "another recording has them", "");
    }
    if (source->offered && state->failure)
        return refuse(source, "it cannot share memory with profd: ", strerror(state->failure));
    int result = context->hall ? 0 : hall_create(&context->hall);
    if (result < 0)
        return refuse(source, "profd cannot share memory: ", strerror(-result));
    int mode = filters_check(&source->filters, &source->image, context->tracer);
    const char *call = seccomp_forbidden_marker_call(source->filters.verdict);
    if (mode == -EPERM)
        return refuse(source,
                      call ? "its seccomp filter forbids "
                           : "it has a seccomp filter, which only root can check",
                      call ?: "");
    if (mode < 0)
        return false;
    struct profd_abi_offer offer = context->hall->offer;
    offer.since_ns = now_ns + source->owner.clock_offset_ns;
    offer.pid = source->inner_pid;
    offer.seccomp = mode;
    offer.children = context->wide || context->processes->children;
    offer.yields = context->wide;
    offer.serial = state->offer.serial % UINT8_MAX + 1;
    process_poke_byte(&source->image, source->state + GATE, 0);
    if (pwrite(source->image.memory, &offer, sizeof offer,
               (off_t)(source->state + offsetof(struct profd_abi_process, offer))) != sizeof offer)
        return false;
    process_poke_byte(&source->image, source->state + GATE, offer.serial);
    return true;
}

/* A process that still shows a memfd is left to find its lease over, since it closes that then. */
void offer_withdraw(struct source *source)
{
    struct profd_abi_process state;
    if (process_peek(&source->image, source->state, &state, sizeof state) &&
        is_ours(source, &state) && !state.shown_fd_plus_1)
        process_poke_byte(&source->image, source->state + GATE, 0);
}
