#include "common/format/pprof_rows.h"

#include <errno.h>

void pprof_rows_add_within(struct pprof_rows *rows, const Pprof__Profile *part, size_t most_bytes)
{
    if (ARRAY_RESERVE(&rows->bytes, rows->bytes.count + most_bytes + 1) < 0)
        rows->failure = -ENOMEM;
    else
        rows->bytes.count += pprof__profile__pack(part, rows->bytes.items + rows->bytes.count);
}

void pprof_rows_add(struct pprof_rows *rows, const Pprof__Profile *part)
{
    pprof_rows_add_within(rows, part, pprof__profile__get_packed_size(part));
}
