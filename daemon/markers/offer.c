/* Turns a program's calls on and off, by writing to its profd_abi_process. */
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "daemon/markers/speaker.h"
#include "daemon/target/seccomp.h"

#define GATE offsetof(struct profd_abi_process, gate)

static bool refuse(struct speaker *speaker, const char *reason, const char *detail)
{
    if (!speaker->refused)
        profile_add_note(&speaker->context->journal.intake->store->profile,
                         "The markers and labels of %s are missing: %s%s.", speaker->owner.command,
                         reason, detail);
    speaker->refused = true;
    return false;
}

static bool holds_here(const struct speaker *speaker, const struct profd_abi_process *state)
{
    return state->gate && (state->offer.children || state->offer.pid == speaker->inner_pid);
}

static bool is_ours(const struct speaker *speaker, const struct profd_abi_process *state)
{
    const struct hall *hall = speaker->context->hall;
    return hall && holds_here(speaker, state) &&
           !strncmp(state->offer.link, hall->offer.link, sizeof state->offer.link);
}

bool offer_make(struct speaker *speaker, const struct profd_abi_process *state, uint64_t now_ns)
{
    struct speaker_context *context = speaker->context;
    if (is_ours(speaker, state))
        return true;
    if (speaker->refused)
        return false;
    if (state->version != PROFD_ABI_VERSION)
        return refuse(speaker, "it was built with another version of profd.h", "");
    if (holds_here(speaker, state) && hall_stands(&state->offer)) {
        if (context->yields)
            return false;
        if (!state->offer.yields) {
            refuse(speaker, "another recording has them", "");
            return speaker->refused = false; /* that may end */
        }
    }
    if (speaker->offered && state->failure)
        return refuse(speaker, "it cannot share memory with profd: ", strerror(state->failure));
    int result = context->hall ? 0 : hall_create(&context->hall);
    if (result < 0)
        return refuse(speaker, "profd cannot share memory: ", strerror(-result));
    int mode = filters_check(&speaker->filters, &speaker->image, context->tracer);
    const char *call = seccomp_forbidden_marker_call(speaker->filters.verdict);
    if (mode == -EPERM)
        return refuse(speaker,
                      call ? "its seccomp filter forbids "
                           : "it has a seccomp filter, which only root can check",
                      call ?: "");
    if (mode < 0)
        return false;
    struct profd_abi_offer offer = context->hall->offer;
    offer.since_ns = now_ns + speaker->owner.clock_offset_ns;
    offer.pid = speaker->inner_pid;
    offer.seccomp = mode;
    offer.children = context->wide || context->processes->children;
    offer.yields = context->yields;
    offer.serial = state->offer.serial % UINT8_MAX + 1;
    process_poke_byte(&speaker->image, speaker->state + GATE, 0);
    if (pwrite(speaker->image.memory, &offer, sizeof offer,
               (off_t)(speaker->state + offsetof(struct profd_abi_process, offer))) != sizeof offer)
        return false;
    process_poke_byte(&speaker->image, speaker->state + GATE, offer.serial);
    return true;
}

/* A process that still shows a memfd is left to find its lease over, since it closes that then. */
void offer_withdraw(struct speaker *speaker)
{
    struct profd_abi_process state;
    if (process_peek(&speaker->image, speaker->state, &state, sizeof state) &&
        is_ours(speaker, &state) && !state.shown_fd_plus_1)
        process_poke_byte(&speaker->image, speaker->state + GATE, 0);
}
