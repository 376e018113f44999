#include "daemon/recording/jit_history.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/profile/frame_split.h"

#define MAX_TENURES (1 << 22) /* beyond this, an address's latest name replaces the one before */
#define DOUBTFUL_PART 10 /* a name may be wrong for one part in so many of the untimed samples */
#define REPLACED_CODE "[replaced code]"

int jit_history_add(struct jit_history *history, uint64_t address, const char *symbol,
                    uint64_t since_ns)
{
    struct jit_tenure tenure = {since_ns, string_pool_intern(&history->symbols, symbol)};
    uint32_t row = MAP_ROW(&history->index, address, &history->addresses, (jit_tenure_list){0});
    if (row == MAP_ABSENT || history->symbols.failure)
        return -ENOMEM;
    jit_tenure_list *tenures = &history->addresses.items[row];
    if (tenures->count) {
        struct jit_tenure *last = &tenures->items[tenures->count - 1];
        if (last->symbol == tenure.symbol || last->since_ns >= since_ns ||
            history->tenure_count >= MAX_TENURES) {
            last->symbol = tenure.symbol;
            return 0;
        }
    }
    history->tenure_count++;
    return ARRAY_PUSH(tenures, tenure);
}

void jit_history_deinit(struct jit_history *history)
{
    ARRAY_EACH (tenures, &history->addresses)
        ARRAY_FREE(tenures);
    ARRAY_FREE(&history->addresses);
    string_pool_deinit(&history->symbols);
    map_deinit(&history->index);
    history->tenure_count = 0;
}

struct application {
    const struct jit_history *history;
    enum jit_runtime runtime;
    struct profile *profile;
    uint32_t module;
    uint32_t *functions; /* by symbol, plus one; 0 until it is needed */
    bool *varies;
    struct map variants; /* frames, by the original one and a function */
};

static void application_deinit(struct application *application)
{
    free(application->functions);
    free(application->varies);
    map_deinit(&application->variants);
}

static const jit_tenure_list *tenures_of(const struct application *application, uint32_t index)
{
    const struct profile_frame *frame = &application->profile->frames.items[index];
    uint32_t row = frame->module == application->module
                       ? map_get(&application->history->index, frame->address)
                       : MAP_ABSENT;
    return row == MAP_ABSENT ? NULL : &application->history->addresses.items[row];
}

static const struct jit_tenure *tenure_at(const jit_tenure_list *tenures, uint64_t time_ns)
{
    const struct jit_tenure *first = tenures->items;
    for (size_t count = tenures->count; count > 1; count -= count / 2)
        first += first[count / 2].since_ns <= time_ns ? count / 2 : 0;
    return first;
}

static uint32_t function_of(struct application *application, const struct jit_tenure *tenure)
{
    uint32_t *known = &application->functions[tenure->symbol];
    if (!*known)
        *known = 1 + jit_label_function(
                         application->profile, application->module, application->runtime,
                         string_pool_text(&application->history->symbols, tenure->symbol));
    return *known - 1;
}

/* For samples whose own times are no longer held: the code that was there nearly all that while. */
static uint32_t function_before_the_ring(struct application *application,
                                         const jit_tenure_list *tenures)
{
    struct profile *profile = application->profile;
    uint64_t from_ns = profile->recording.start_monotonic_ns;
    uint64_t until_ns = from_ns + profile->recording.held_since_ns;
    const struct jit_tenure *tenure = tenure_at(tenures, from_ns + (until_ns - from_ns) / 2);
    uint64_t begin_ns = tenure == tenures->items ? from_ns : MAX(from_ns, tenure->since_ns);
    uint64_t end_ns = tenure == tenure_at(tenures, until_ns) ? until_ns : tenure[1].since_ns;
    if (end_ns - begin_ns >= (until_ns - from_ns) - (until_ns - from_ns) / DOUBTFUL_PART)
        return function_of(application, tenure);
    struct profile_function function = {string_pool_intern(&profile->strings, REPLACED_CODE),
                                        .module = application->module, .kind = FUNCTION_NAMED};
    return profile_intern_function(profile, &function);
}

static uint32_t frame_at(void *context, uint32_t index, uint64_t time_ns)
{
    struct application *application = context;
    struct profile *profile = application->profile;
    struct profile_frame frame = profile->frames.items[index];
    uint32_t function =
        function_of(application, tenure_at(tenures_of(application, index),
                                           profile->recording.start_monotonic_ns + time_ns));
    if (function == frame.function || function == PROFILE_NONE)
        return function == PROFILE_NONE ? PROFILE_NONE : index;
    frame.function = function;
    return MAP_ROW(&application->variants, map_key(index, function), &profile->frames, frame);
}

int jit_history_apply(const struct jit_history *history, enum jit_runtime runtime,
                      struct profile *profile, uint32_t module)
{
    AUTO(application_deinit)
    struct application application = {
        history,
        runtime,
        profile,
        module,
        .functions = calloc(string_pool_count(&history->symbols), sizeof(uint32_t)),
        .varies = calloc(profile->frames.count + 1, sizeof(bool)),
    };
    if (!application.functions || !application.varies)
        return -ENOMEM;
    bool any_varies = false;
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        const jit_tenure_list *tenures = tenures_of(&application, i);
        if (!tenures)
            continue;
        profile->frames.items[i].function = function_before_the_ring(&application, tenures);
        if (profile->frames.items[i].function == PROFILE_NONE)
            return -ENOMEM;
        application.varies[i] = tenure_at(tenures, profile->recording.start_monotonic_ns) !=
                                tenure_at(tenures, UINT64_MAX);
        any_varies |= application.varies[i];
    }
    struct frame_split split = {application.varies, frame_at, &application};
    return any_varies ? frame_split_apply(profile, &split) : 0;
}
