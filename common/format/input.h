/* The whole content of a file or stream, up to LIMIT_FILE_BYTES. */
#pragma once

#include <stdbool.h>

#include "common/base/array.h"
#include "common/base/error.h"

/* Start zeroed; deinitialize also after a failure. */
struct input {
    ARRAY(char) bytes;
};

int input_read(struct input *input, int fd, struct error *error);

bool input_is_gzip(const void *bytes, size_t length);
int input_gunzip(struct input *input, const void *bytes, size_t length, struct error *error);

/* Whether it begins with the byte order mark of UTF-16, as PowerShell writes text. */
bool input_is_utf16(const void *bytes, size_t length);
int input_from_utf16(struct input *input, const void *bytes, size_t length, struct error *error);

void input_deinit(struct input *input);
