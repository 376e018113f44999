/* A program made of subcommands: dispatch, help, the error line and the exit status. */
#pragma once

#include <errno.h>

#include "common/base/options.h"

/* The failure that means a wrong command line: exit status 2, and a pointer to --help. */
#define COMMAND_MISUSE (-EBADRQC)

#define COMMAND_ANY_OPERANDS SIZE_MAX

struct command {
    const char *name;
    const char *usage;       /* what follows the name, such as "[OPTIONS] FILE" */
    const char *summary;     /* one line, for the list of commands */
    const char *description; /* whole lines; may be NULL */
    const char *examples;    /* whole lines, which the help indents */
    const struct option_group *options;
    size_t settings_bytes;
    size_t min_operands, max_operands;
    bool in_order; /* options end at the first operand */
    /* `settings` is zeroed but for the options given. Returns the exit status, or a negative
     * errno: then the message is printed, and the status is 1. */
    int (*run)(void *settings, const struct operands *operands, struct error *error);
};

struct program {
    const char *name, *summary, *examples;
    const struct command *const *commands; /* NULL-terminated */
    /* The companion program and its commands, for users who mix the two up. */
    const char *companion;
    const char *const *companion_commands;
    void (*write_config_page)(FILE *out); /* the manual page NAME.conf(5); may be NULL */
};

/* Returns the exit status. Output that could not be written to stdout is a failure. */
int command_main(const struct program *program, int argc, char **argv);

/* Prints "PROGRAM: MESSAGE" on stderr, with control characters made harmless. */
void command_say(const char *format, ...) __attribute__((format(printf, 1, 2)));
