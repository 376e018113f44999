/* A pprof message, unpacked by protobuf-c: all but the samples at once, and those one by one,
 * because they are nearly all of a large file. */
#pragma once

#include <pprof.pb-c.h>

#include "common/base/array.h"
#include "common/symbols/cursor.h"

struct pprof_message {
    Pprof__Profile *header; /* without the samples */
    struct cursor rest;
    ARRAY(char) arena; /* holds the present sample */
};

/* Borrows the bytes. 0, -EBADMSG or -ENOMEM; deinitialize in any case. */
int pprof_message_init(struct pprof_message *message, const void *bytes, size_t length);
void pprof_message_deinit(struct pprof_message *message);

/* 1 with a sample that is valid until the next call, 0 after the last, -EBADMSG or -ENOMEM. */
int pprof_message_next(struct pprof_message *message, Pprof__Sample **sample);
