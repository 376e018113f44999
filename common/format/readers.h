/* The readers of other tools' formats, behind import.h. Each fills an empty profile, which the
 * caller sums on success and frees on failure. */
#pragma once

#include "common/format/import.h"

typedef int format_reader(struct profile *profile, const void *bytes, size_t length,
                          const struct import_options *options, struct error *warning,
                          struct error *error);

format_reader folded_read, pprof_read;

/* Whether the bytes begin as a pprof message does. */
bool pprof_recognize(const void *bytes, size_t length);

/* Marks the profile as imported from `format`, and gives it one process with one thread. */
int import_begin(struct profile *profile, const char *format, const char *name);

/* FUNCTION_SYNTHETIC for profd's own labels, and FUNCTION_UNNAMED for module+0xSTART and such. */
enum profile_function_kind import_kind_of(const char *name);
