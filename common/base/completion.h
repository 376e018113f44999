/* Shell completions, made from the same tables as the help.
 *
 * What a value completes to follows from its name (FILE, PATH, DIR, PID, UNIT, GROUP), or from a
 * list such as "auto, signal or bpf" at the start of its help or after a colon there. */
#pragma once

#include "common/base/command.h"

enum completion_kind {
    COMPLETE_NOTHING,
    COMPLETE_WORDS,
    COMPLETE_FILE,
    COMPLETE_DIRECTORY,
    COMPLETE_PID,
    COMPLETE_UNIT,
    COMPLETE_GROUP,
    COMPLETE_COMMAND, /* another program, with its arguments */
};

/* A shell command that lists what COMPLETE_UNIT offers. */
#define COMPLETION_LIST_UNITS                                                                      \
    "systemctl list-units --plain --no-legend --type service,scope,slice 2>/dev/null | cut -d\\  " \
    "-f1"

struct completion {
    enum completion_kind kind;
    char words[256]; /* separated by spaces */
};

struct completion completion_of_value(const struct option_spec *spec);
enum completion_kind completion_of_operands(const struct command *command);

/* Writes text on one line, for use between single quotes: `quote` stands for such a quote, and
 * each of `escaped` gets a backslash. */
void completion_write_text(FILE *out, const char *text, const char *quote, const char *escaped);

void completion_write_bash(FILE *out, const struct program *program);
void completion_write_zsh(FILE *out, const struct program *program);
void completion_write_fish(FILE *out, const struct program *program);
