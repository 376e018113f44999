#include "daemon/recording/intake.h"

#include <errno.h>
#include <string.h>

#include "common/base/cleanup.h"

enum {
    WAITING_MAX_BYTES = 16 << 20
};

struct waiting_sample {
    struct address_space *space;
    uint32_t account;
    size_t bytes;
    struct raw_sample sample;
    struct stack_request request;
    uint64_t words[]; /* its addresses, its inner frames, then its stack */
};

int intake_init(struct intake *intake, struct store *store, struct books *books, uint64_t start_ns)
{
    *intake = (struct intake){.store = store, .books = books, .start_ns = start_ns};
    intake->stack = malloc(sizeof *intake->stack);
    return intake->stack ? complex_stepper_create(&intake->stepper) : -ENOMEM;
}

void intake_deinit(struct intake *intake)
{
    intake_retry(intake, true);
    ARRAY_FREE(&intake->waiting);
    ARRAY_FREE(&intake->observers);
    if (intake->stepper)
        complex_stepper_destroy(TAKE(intake->stepper));
    free(TAKE(intake->stack));
}

int intake_add_observer(struct intake *intake, struct intake_observer observer)
{
    return ARRAY_PUSH(&intake->observers, observer);
}

void intake_remove_observer(struct intake *intake, const void *context)
{
    ARRAY_KEEP(observer, &intake->observers, observer->context != context);
}

static void commit(struct intake *intake, uint32_t account, const struct address_space *space,
                   struct stack_memo *memo, const struct raw_sample *raw)
{
    struct profile_sample sample = {intake_time(intake, raw->time_ns), .periods = raw->periods,
                                    .labels = raw->labels};
    if (space && space->generated)
        jit_follow(space->generated->jit, intake->drain_ns);
    if (!intake->stack->count && !raw->inner_count && intake->stack->cut == LOSS_NONE)
        intake->stack->cut = LOSS_BAD_STACK;
    if (raw->request) {
        int cut = store_locate(intake->store, account, space, intake->stack, memo, &sample.node);
        raw->request->deliver(intake, raw->request, sample.node, cut < 0 ? LOSS_MEMORY_CAP : cut);
        return;
    }
    int cut = store_add(intake->store, account, space, intake->stack, memo, sample);
    if (cut < 0)
        return; /* its time stays unsampled */
    uint64_t time_ns = raw->periods * intake->store->profile.recording.period_ns;
    books_add_sample(intake->books, account, time_ns);
    books_claim(intake->books, account, cut, 1, time_ns);
    ARRAY_EACH (observer, &intake->observers)
        observer->see(observer->context, account, raw, intake->store->last_node);
}

static bool defer(struct intake *intake, uint32_t account, struct address_space *space,
                  const struct raw_sample *sample)
{
    size_t address_bytes = sample->address_count * sizeof(uint64_t);
    size_t inner_bytes = sample->inner_count * sizeof(uint32_t);
    size_t stack_bytes =
        sample->other.bytes ? sample->other.offset + sample->other.bytes : sample->copy.bytes;
    size_t bytes = sizeof(struct waiting_sample) + address_bytes + inner_bytes + stack_bytes;
    struct waiting_sample *waiting =
        intake->waiting_bytes + bytes > WAITING_MAX_BYTES ? NULL : malloc(bytes);
    if (!waiting || ARRAY_PUSH(&intake->waiting, waiting) < 0) {
        free(waiting);
        return false;
    }
    *waiting = (struct waiting_sample){address_space_hold(space), account, bytes, *sample};
    waiting->sample.addresses = memcpy(waiting->words, intake->stack->addresses, address_bytes);
    if (sample->request) {
        waiting->request = *sample->request;
        waiting->sample.request = &waiting->request;
    }
    char *rest = (char *)waiting->words + address_bytes;
    if (inner_bytes)
        waiting->sample.inner_frames = memcpy(rest, sample->inner_frames, inner_bytes);
    waiting->sample.stack = memcpy(rest + inner_bytes, sample->stack, stack_bytes);
    intake->waiting_bytes += bytes;
    return true;
}

void intake_retry(struct intake *intake, bool now)
{
    size_t count = 0;
    ARRAY_EACH (each, &intake->waiting) {
        struct waiting_sample *waiting = *each;
        finish_stack(intake->stepper, waiting->space, &waiting->sample, intake->stack);
        if (intake->stack->cut == LOSS_ROWS_LATE && !now) {
            intake->waiting.items[count++] = waiting;
            continue;
        }
        commit(intake, waiting->account, waiting->space, NULL, &waiting->sample);
        intake->waiting_bytes -= waiting->bytes;
        address_space_release(waiting->space);
        free(waiting);
    }
    intake->waiting.count = count;
}

bool intake_looks_stale(const struct stack *stack, uint32_t count, struct process *process,
                        uint64_t epoch)
{
    struct mapping *mapping = NULL;
    /* A library may also have come to lie where generated code was. */
    if (stack->cut == LOSS_UNKNOWN_CODE || stack->cut == LOSS_BAD_STACK)
        return true;
    for (uint32_t i = 0; i < count; i++) {
        if (mapping && stack->addresses[i] - mapping->start < mapping->end - mapping->start)
            continue;
        mapping = address_space_find(process->space, stack->addresses[i]);
        if (!mapping || !mapping->image || mapping->pinned || mapping->verified_ns == epoch)
            continue;
        mapping->verified_ns = epoch;
        if (!process_mapping_stands(process, mapping))
            return true;
    }
    return false;
}

/* The mappings changed at some time before they were read again, so an older sample may belong to
 * either list. Where the two give an address to different files, its stack ends there. */
static struct address_space *settle_doubt(struct intake *intake, struct process *process,
                                          const struct raw_sample *sample)
{
    struct stack *stack = intake->stack;
    struct address_space *space = process->space;
    for (int pass = 0; pass < 2; pass++) {
        bool unloaded = false;
        for (uint32_t i = 0; i < stack->count; i++) {
            const struct mapping *then =
                address_space_find(process->previous_space, stack->addresses[i]);
            const struct mapping *now = address_space_find(process->space, stack->addresses[i]);
            unloaded |= then && !now;
            if (then && now && !mapping_same(then, now)) {
                stack->count = i;
                stack->cut = LOSS_CODE_REPLACED;
            }
        }
        if (pass || (!unloaded && stack->cut != LOSS_UNKNOWN_CODE))
            break;
        uint32_t count = stack->count;
        finish_stack(intake->stepper, process->previous_space, sample, stack);
        if (unloaded || stack->count > count)
            space = process->previous_space;
        else
            finish_stack(intake->stepper, space, sample, stack);
    }
    return space;
}

void intake_add(struct intake *intake, struct process *process, struct thread *thread,
                const struct raw_sample *sample)
{
    struct stack *stack = intake->stack;
    struct stack_memo *memo = stack_memo_in(&thread->memo, process->space_serial);
    process->sampled_ns += sample->periods * intake->store->profile.recording.period_ns;
    finish_stack(intake->stepper, process->space, sample, stack);

    if (process->fate == PROCESS_LIVE && process->reread_ns != intake->drain_ns &&
        intake_looks_stale(stack, stack->count - store_shared_frames(stack, memo), process,
                           intake->drain_ns)) {
        process->reread_ns = intake->drain_ns;
        if (process_refresh(process))
            finish_stack(intake->stepper, process->space, sample, stack);
    }

    struct address_space *space = process->space;
    if (process->previous_space && sample->time_ns <= process->refreshed_ns)
        space = settle_doubt(intake, process, sample);
    if (stack->cut == LOSS_ROWS_LATE && defer(intake, thread->account, space, sample))
        return;
    commit(intake, thread->account, space,
           space == process->space && memo->space_serial == process->space_serial ? memo : NULL,
           sample);
}

void intake_add_in(struct intake *intake, struct address_space *space, uint32_t account,
                   struct stack_memo *memo, const struct raw_sample *sample)
{
    finish_stack(intake->stepper, space, sample, intake->stack);
    if (intake->stack->cut != LOSS_ROWS_LATE || !defer(intake, account, space, sample))
        commit(intake, account, space, memo, sample);
}
