/* Command-line options as tables, from which both parsing and help follow.
 *
 * Each option fills one field of a settings struct. Settings start zeroed, and no parser here
 * accepts a value that it would store as zero, so zero means "not given". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "common/base/error.h"

#define OPTIONS_MAX 64 /* of one command */

/* Stores `text` in `field`, or returns a negative errno and says what was expected. */
typedef int option_parser(const char *text, void *field, struct error *error);

/* A table of these ends with a zeroed entry. */
struct option_spec {
    const char *name;  /* without the dashes */
    char letter;       /* or 0 */
    const char *value; /* its name in the help; NULL if the option takes none */
    option_parser *parse;
    size_t offset;    /* of the field, within the group's struct */
    const char *help; /* NULL for an option that only profd itself passes */
};

/* A table, and where its struct lies within the settings. A list of these ends with a zeroed one.
 */
struct option_group {
    const struct option_spec *options;
    size_t offset;
};

/* The arguments that are not options. NULL-terminated; they point into argv. */
struct operands {
    char **items;
    size_t count;
};

enum options_result {
    OPTIONS_PARSED,
    OPTIONS_HELP,
    OPTIONS_VERSION
};

option_parser option_flag;     /* bool */
option_parser option_text;     /* const char *, not empty */
option_parser option_count;    /* uint32_t, at least 1 */
option_parser option_pid;      /* pid_t */
option_parser option_duration; /* uint64_t, in ns: see duration.h */
option_parser option_size;     /* uint64_t, in bytes: 4096, 64K, 256M, 1.5G */

/* For parsers of one's own: a whole number within bounds, and an index into NULL-ended `names`. */
int options_number(const char *text, uint32_t low, uint32_t high, uint32_t *number,
                   struct error *error);
int options_choice(const char *text, const char *const *names, struct error *error);

/* Whether `typed` could be a slip for `name`: 0 if not, otherwise higher for a likelier one. */
unsigned options_resemblance(const char *typed, const char *name);

/* Returns an options_result or a negative errno. argv[0] is skipped, and the rest reordered. With
 * `in_order`, options end at the first operand. Uses getopt's globals, so is not thread-safe. */
int options_parse(const struct option_group *groups, bool in_order, int argc, char **argv,
                  void *settings, struct operands *operands, struct error *error);

/* The options that the help shows, NULL-terminated. */
void options_list(const struct option_group *groups,
                  const struct option_spec *specs[static OPTIONS_MAX + 1]);

/* Such a value is named like "[=BYTES]". */
static inline bool options_value_is_optional(const struct option_spec *spec)
{
    return spec->value && *spec->value == '[';
}

void options_print_help(const struct option_group *groups, FILE *out);
