#pragma once

#include <stdio.h>

/* Compresses quickly. 0 or -ENOMEM; errors of the stream are left in it. */
int gzip_write(FILE *stream, const void *bytes, size_t length);
