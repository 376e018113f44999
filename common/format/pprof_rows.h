/* Protobuf messages that follow each other add up, so a profile is packed a row at a time. */
#pragma once

#include <pprof.pb-c.h>

#include "common/profile/profile.h"

#define PPROF_MAX_VARINT_BYTES 10

#define MESSAGE(type) PROTOBUF_C_MESSAGE_INIT(&pprof__##type##__descriptor)

/* A profile that has only this one row in a repeated field. */
#define ONE_ROW(field, row)                                                                        \
    &(Pprof__Profile)                                                                              \
    {                                                                                              \
        MESSAGE(profile), .n_##field = 1, .field = (typeof(row)[])                                 \
        {                                                                                          \
            row                                                                                    \
        }                                                                                          \
    }

struct pprof_rows {
    ARRAY(uint8_t) bytes;
    int failure;
};

void pprof_rows_add(struct pprof_rows *rows, const Pprof__Profile *part);
/* `most_bytes` bounds the size, which spares protobuf-c a pass over each sample. */
void pprof_rows_add_within(struct pprof_rows *rows, const Pprof__Profile *part, size_t most_bytes);

/* What pprof_write compresses. 0 or -ENOMEM; the caller frees the bytes in any case. */
int pprof_pack(struct pprof_rows *rows, const struct profile *profile);
