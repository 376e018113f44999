/* Compresses in one piece, in gzip's format. */
#pragma once

#include <stdio.h>

/* To be freed; NULL when memory is short. `level` is libdeflate's. */
void *gzip_pack(int level, const void *bytes, size_t length, size_t *packed_bytes);

/* Compresses quickly. 0 or -ENOMEM; errors of the stream are left in it. */
int gzip_write(FILE *stream, const void *bytes, size_t length);
