#include "common/protocol/mark.h"

#include <errno.h>
#include <string.h>

#include "common/base/text.h"

int mark_parse_name(const char *text, void *field, struct error *error)
{
    size_t length = strlen(text);
    if (!length || length > MARK_MAX_NAME_BYTES || !text_is_valid(text, length))
        return error_set(error, -EINVAL, "a marker's name is 1 to %d bytes of UTF-8",
                         MARK_MAX_NAME_BYTES);
    *(const char **)field = text;
    return 0;
}
