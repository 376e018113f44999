/* Times as --since and --until take them, which also reach the daemon. A NUL parts the two. */
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/profile/moment.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = calloc(size + 2, 1);
    memcpy(text, data, size);
    struct moment since, until = {0};
    if (moment_parse(text, &since, NULL) < 0)
        return 0;
    if (moment_parse(text + strlen(text) + 1, &until, NULL) < 0)
        until = (struct moment){0};
    struct profile_recording recording = {.start_unix_ns = 1800000000 * NS_PER_S,
                                          .duration_ns = size * 10000 * NS_PER_S};
    struct time_range range;
    if (moment_resolve_range(&since, &until, &recording, &range, NULL) == 0 && !until.kind &&
        range.since_ns != moment_resolve(&since, &recording))
        abort();
    return 0;
}
