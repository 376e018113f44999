#include "common/symbols/debug_dirs.h"

#include <errno.h>
#include <sys/stat.h>

int debug_dirs_add(const char *text, void *field, struct error *error)
{
    struct debug_dirs *dirs = field;
    struct stat status;
    if (stat(text, &status) < 0)
        return error_system(error, -errno, "cannot use '%s'", text);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, -ENOTDIR, "'%s' is not a directory; give the one that holds it",
                         text);
    for (size_t i = 0; i < DEBUG_DIRS_MAX; i++) {
        if (!dirs->items[i]) {
            dirs->items[i] = text;
            return 0;
        }
    }
    return error_set(error, -E2BIG, "it can be given at most %d times", DEBUG_DIRS_MAX);
}

const struct option_spec debug_dirs_options[] = {
    DEBUG_DIRS_OPTION(0),
    {0},
};
