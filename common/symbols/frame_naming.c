#include "common/symbols/frame_naming.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "common/profile/limits.h"
#include "common/symbols/module.h"

struct transfer {
    struct profile *profile;
    const struct name_cache *names;
    uint32_t *strings; /* the profile's id for each of the cache's, or 0 until it is needed */
};

static uint32_t carry_string(struct transfer *transfer, uint32_t id)
{
    return id ? string_pool_carry(&transfer->profile->strings, &transfer->names->strings,
                                  transfer->strings, id)
              : 0;
}

static uint32_t unnamed_label(struct profile *profile, uint32_t module, uint64_t start)
{
    char label[NAME_MAX + 32] = "[unknown]";
    const char *file = profile_module_name(profile, module);
    if (module != PROFILE_NONE && strcmp(file, FRAME_NAMING_GENERATED) != 0)
        snprintf(label, sizeof label, "%.*s+0x%" PRIx64, (int)module_path_bytes(file), file, start);
    return string_pool_intern(&profile->strings, label);
}

static uint32_t function_of(struct transfer *transfer, uint32_t module,
                            const struct name_entry *entry)
{
    struct profile_function function = {
        .name = entry->name ? carry_string(transfer, entry->name)
                            : unnamed_label(transfer->profile, module, entry->start),
        .system_name = carry_string(transfer, entry->system_name),
        .file = carry_string(transfer, entry->file),
        .module = module,
        .kind = entry->name ? FUNCTION_NAMED : FUNCTION_UNNAMED,
    };
    return profile_intern_function(transfer->profile, &function);
}

static bool says_more(const struct profile *profile, const struct profile_frame *frame,
                      const struct name_entry *innermost)
{
    return frame->function == PROFILE_NONE ||
           (innermost->name && (innermost->file || profile->functions.items[frame->function].kind ==
                                                       FUNCTION_UNNAMED));
}

static int name_frame(struct transfer *transfer, uint32_t index)
{
    struct profile *profile = transfer->profile;
    struct profile_frame frame = profile->frames.items[index];
    const struct name_entry nameless = {frame.address, frame.address}, *entries = NULL;
    size_t count = 0;
    if (transfer->names)
        entries = name_cache_find(transfer->names, frame.address, &count);
    if (!entries) {
        entries = &nameless;
        count = 1;
    }
    if (!says_more(profile, &frame, entries))
        return 0;
    frame.inlined_into = PROFILE_NONE;
    for (size_t depth = 1;; depth++) {
        count = depth < LIMIT_INLINE_DEPTH ? count - 1 : 0;
        frame.function = function_of(transfer, frame.module, &entries[count]);
        frame.line = entries[count].line;
        if (frame.function == PROFILE_NONE)
            return -ENOMEM;
        if (!count)
            break;
        if (profile->frames.count >= PROFILE_MAX_ROWS || ARRAY_PUSH(&profile->frames, frame) < 0)
            return -ENOMEM;
        frame.inlined_into = profile->frames.count - 1;
    }
    profile->frames.items[index] = frame;
    return 0;
}

int frame_naming_apply(struct profile *profile, const frame_list *frames,
                       const struct name_cache *names)
{
    AUTO_FREE uint32_t *strings =
        calloc(names ? string_pool_count(&names->strings) : 1, sizeof *strings);
    struct transfer transfer = {profile, names, strings};
    int result = strings ? 0 : -ENOMEM;
    for (size_t i = 0; i < frames->count && result == 0; i++)
        result = name_frame(&transfer, frames->items[i]);
    for (size_t i = 0; names && i < names->notes.count && result == 0; i++)
        result = profile_add_note(profile, "%s",
                                  string_pool_text(&names->strings, names->notes.items[i]));
    return result ?: profile->strings.failure;
}
