/* The `write` functions of the formats; see struct format. */
#pragma once

#include "common/format/format.h"

typedef int format_writer(FILE *stream, const struct profile *profile,
                          const struct format_options *options, struct error *error);

format_writer folded_write, pprof_write, gecko_write, speedscope_write, html_write, svg_write;
