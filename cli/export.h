/* What dump, convert and merge share: a profile goes in, and a file in some format comes out. */
#pragma once

#include "cli/source.h"
#include "common/format/format.h"

struct export_settings {
    struct source source; /* first, so that its option tables need no offset */
    const char *format, *path;
    struct format_options options;
};

extern const struct option_spec export_options[];

/* Fills the profile from the command's operands. */
typedef int export_loader(struct source *source, const struct operands *operands,
                          struct profile *profile, struct error *error);

/* Opens the output, then loads, narrows and saves the profile. */
int export_run(struct export_settings *settings, const struct operands *operands,
               export_loader *load, struct error *error);

/* Runs dump and convert: the one operand is the file, and none means the daemon. */
int export_one(void *settings, const struct operands *operands, struct error *error);
