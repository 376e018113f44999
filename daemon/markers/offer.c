/* Turns a program's calls on and off, by writing to its profd_abi_process. */
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/markers/speaker.h"
#include "daemon/target/seccomp.h"

#define FIELD(speaker, name) ((speaker)->state + offsetof(struct profd_abi_process, name))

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

/* As filters_check, with a note if markers are lost for it. */
static int check_filters(struct speaker *speaker, int trusted)
{
    struct filters *filters = &speaker->filters;
    int count = filters_check(filters, &speaker->image, speaker->context->tracer, trusted);
    const char *call = count == -EPERM ? seccomp_forbidden_call(filters->verdict) : NULL;
    if (count == -EPERM || (count < 0 && filters_are_overdue(filters)))
        profile_add_note(&speaker->context->journal.intake->store->profile,
                         "The markers and labels of %s%s are missing: %s%s.",
                         speaker->channel.seat ? "new threads and children of " : "",
                         speaker->owner.command,
                         call              ? "its seccomp filter forbids "
                         : count == -EPERM ? "it has a seccomp filter, which only root can check"
                                           : "its seccomp filter cannot be checked until one of "
                                             "its threads can safely be stopped",
                         call ?: "");
    return count;
}

/* Under a new filter, the header makes no system call unless that is found safe. Threads that have
 * their rings need none. */
static void watch_filters(struct speaker *speaker, const struct profd_abi_offer *offer,
                          uint64_t now_ns)
{
    if (now_ns < speaker->filters.due_ns)
        return;
    int count = check_filters(speaker, offer->filters);
    if (count > offer->filters)
        process_poke_byte(&speaker->image, FIELD(speaker, offer.filters), MIN(count, UINT8_MAX));
    if (offer->hushed != (count < 0))
        process_poke_byte(&speaker->image, FIELD(speaker, offer.hushed), count < 0);
}

bool offer_make(struct speaker *speaker, const struct profd_abi_process *state, uint64_t now_ns)
{
    struct speaker_context *context = speaker->context;
    if (is_ours(speaker, state)) {
        watch_filters(speaker, &state->offer, now_ns);
        return true;
    }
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
    bool children = context->wide || context->processes->children;
    uint32_t seats = children ? PROFD_ABI_SEATS : 1;
    int result = context->hall ? 0 : hall_create(seats, seats, &context->hall);
    if (result < 0)
        return refuse(speaker, "profd cannot share memory: ", strerror(-result));
    bool resting = speaker->filters.first_ns && now_ns < speaker->filters.due_ns;
    int filters = resting ? -EAGAIN : check_filters(speaker, 0);
    speaker->refused = filters == -EPERM;
    if (filters < 0)
        return false;
    if (speaker->found_late && !state->offer.serial)
        profile_add_note(&context->journal.intake->store->profile,
                         "The first markers and labels of %s may be missing: profd found it only "
                         "after it had started, or had loaded a library with profd.h.",
                         speaker->owner.command);
    struct profd_abi_offer offer = context->hall->offer;
    offer.since_ns = now_ns + speaker->owner.clock_offset_ns;
    offer.pid = speaker->inner_pid;
    offer.filters = MIN(filters, UINT8_MAX);
    offer.children = children;
    offer.yields = context->yields;
    offer.serial = state->offer.serial % UINT8_MAX + 1;
    process_poke_byte(&speaker->image, FIELD(speaker, gate), 0);
    if (pwrite(speaker->image.memory, &offer, sizeof offer, (off_t)FIELD(speaker, offer)) !=
        sizeof offer)
        return false;
    process_poke_byte(&speaker->image, FIELD(speaker, gate), offer.serial);
    return true;
}

/* A process that still shows a memfd is left to find its lease over, since it closes that then. */
void offer_withdraw(struct speaker *speaker)
{
    struct profd_abi_process state;
    if (process_peek(&speaker->image, speaker->state, &state, sizeof state) &&
        is_ours(speaker, &state) && !state.shown_fd_plus_1)
        process_poke_byte(&speaker->image, FIELD(speaker, gate), 0);
}
