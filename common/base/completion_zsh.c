#include "common/base/completion.h"

#define QUOTE "'\\''"

static void write_action(FILE *out, const struct completion *completion)
{
    static const char *const actions[] = {
        [COMPLETE_NOTHING] = " ",
        [COMPLETE_FILE] = "_files",
        [COMPLETE_DIRECTORY] = "_files -/",
        [COMPLETE_PID] = "{compadd -- /proc/<->(N\\:t)}",
        [COMPLETE_UNIT] = ("{compadd -- ${(f)\"$(" COMPLETION_LIST_UNITS ")\"}}"),
        [COMPLETE_GROUP] = "_groups",
        [COMPLETE_COMMAND] = "_normal",
    };
    if (completion->kind == COMPLETE_WORDS)
        fprintf(out, "(%s)", completion->words);
    else
        fputs(actions[completion->kind], out);
}

/* Any option may be given again; the last one counts, or all do. */
static void write_option(FILE *out, const struct option_spec *spec, bool by_letter)
{
    bool optional = options_value_is_optional(spec);
    if (by_letter)
        fprintf(out, " \\\n        '*-%c%s[", spec->letter, spec->value && !optional ? "+" : "");
    else
        fprintf(out, " \\\n        '*--%s%s[", spec->name,
                optional      ? "=-"
                : spec->value ? "="
                              : "");
    completion_write_text(out, spec->help, QUOTE, "[]:\\");
    fputc(']', out);
    if (spec->value && !(optional && by_letter)) {
        struct completion completion = completion_of_value(spec);
        fputs(optional ? "::" : ":", out);
        completion_write_text(out, spec->value, QUOTE, ":");
        fputc(':', out);
        write_action(out, &completion);
    }
    fputc('\'', out);
}

static void write_command(FILE *out, const struct command *command)
{
    const struct option_spec *specs[OPTIONS_MAX + 1];
    options_list(command->options, specs);
    fprintf(out, "%s)\n    _arguments -s -S%s", command->name, command->in_order ? " -A '-*'" : "");
    for (const struct option_spec **spec = specs; *spec; spec++) {
        write_option(out, *spec, false);
        if ((*spec)->letter)
            write_option(out, *spec, true);
    }
    if (command->max_operands) {
        fprintf(out, " \\\n        '*:%sargument:", command->in_order ? ":" : "");
        write_action(out, &(struct completion){completion_of_operands(command)});
        fputc('\'', out);
    }
    fputs(" ;;\n", out);
}

void completion_write_zsh(FILE *out, const struct program *program)
{
    fprintf(out,
            "#compdef %1$s\n"
            "# Made by `%1$s --generate zsh`.\n"
            "if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
            "    local -a subcommands=(\n",
            program->name);
    for (const struct command *const *command = program->commands; *command; command++) {
        fprintf(out, "        '%s:", (*command)->name);
        completion_write_text(out, (*command)->summary, QUOTE, "");
        fputs("'\n", out);
    }
    fputs("    )\n"
          "    _describe command subcommands || compadd -- --help --version\n"
          "    return\n"
          "fi\n"
          "shift words\n"
          "((CURRENT--))\n"
          "case $words[1] in\n",
          out);
    for (const struct command *const *command = program->commands; *command; command++)
        write_command(out, *command);
    fputs("esac\n", out);
}
