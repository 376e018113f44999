#include "common/base/completion.h"

static void write_quoted(FILE *out, const char *flag, const char *text)
{
    fprintf(out, " %s '", flag);
    completion_write_text(out, text, "\\'", "\\");
    fputc('\'', out);
}

static void write_action(FILE *out, const struct completion *completion)
{
    static const char *const actions[] = {
        [COMPLETE_DIRECTORY] = "(__fish_complete_directories)",
        [COMPLETE_PID] = "(__fish_complete_pids)",
        [COMPLETE_UNIT] = ("(" COMPLETION_LIST_UNITS ")"),
        [COMPLETE_GROUP] = "(__fish_complete_groups)",
    };
    fputs(completion->kind == COMPLETE_FILE ? " -F" : " -f", out);
    if (completion->kind == COMPLETE_WORDS)
        write_quoted(out, "-a", completion->words);
    else if (actions[completion->kind])
        write_quoted(out, "-a", actions[completion->kind]);
}

/* A function that prints the other program's part of the line, and fails if that has not begun. */
static void write_handover(FILE *out, const char *program, const struct command *command,
                           const struct option_spec **specs)
{
    fprintf(out,
            "function __%s_%s_rest\n"
            "    set -l words (commandline -opc)[3..]\n"
            "    while set -q words[1]\n"
            "        switch $words[1]\n"
            "            case --\n"
            "                set -e words[1]\n"
            "                echo (string escape -- $words) (commandline -ct)\n"
            "                return 0\n"
            "            case",
            program, command->name);
    for (; *specs; specs++) {
        if (!(*specs)->value || options_value_is_optional(*specs))
            continue;
        fprintf(out, " '--%s'", (*specs)->name);
        if ((*specs)->letter)
            fprintf(out, " '-%c'", (*specs)->letter);
    }
    fprintf(
        out,
        "\n                set words $words[3..]\n"
        "            case '-*'\n"
        "                set -e words[1]\n"
        "            case '*'\n"
        "                set -p words --\n"
        "        end\n"
        "    end\n"
        "    commandline -ct\n"
        "    return 1\n"
        "end\n"
        "complete -c %1$s -n '__%1$s_is %2$s' -a '(complete --do-complete=(__%1$s_%2$s_rest))'\n",
        program, command->name);
}

static void write_command(FILE *out, const char *program, const struct command *command)
{
    const struct option_spec *specs[OPTIONS_MAX + 1];
    options_list(command->options, specs);
    fprintf(out, "\ncomplete -c %1$s -n '__%1$s_is \"\" help' -a %2$s", program, command->name);
    write_quoted(out, "-d", command->summary);
    fputc('\n', out);
    struct completion operands = {completion_of_operands(command)};
    if (operands.kind == COMPLETE_COMMAND) {
        write_handover(out, program, command, specs);
    } else if (operands.kind != COMPLETE_NOTHING) {
        fprintf(out, "complete -c %1$s -n '__%1$s_is %2$s'", program, command->name);
        write_action(out, &operands);
        fputc('\n', out);
    }
    for (const struct option_spec **spec = specs; *spec; spec++) {
        fprintf(out, "complete -c %1$s -n '__%1$s_is %2$s", program, command->name);
        if (operands.kind == COMPLETE_COMMAND)
            fprintf(out, "; and not __%s_%s_rest >/dev/null", program, command->name);
        fprintf(out, "' -l %s", (*spec)->name);
        if ((*spec)->letter)
            fprintf(out, " -s %c", (*spec)->letter);
        write_quoted(out, "-d", (*spec)->help);
        if ((*spec)->value && !options_value_is_optional(*spec)) {
            struct completion completion = completion_of_value(*spec);
            fputs(" -r", out);
            write_action(out, &completion);
        }
        fputc('\n', out);
    }
}

void completion_write_fish(FILE *out, const struct program *program)
{
    fprintf(out,
            "# fish completion, made by `%1$s --generate fish`\n"
            "function __%1$s_is\n"
            "    set -l words (commandline -opc)\n"
            "    contains -- \"$words[2]\" $argv\n"
            "end\n"
            "complete -c %1$s -f\n"
            "complete -c %1$s -n '__%1$s_is \"\"' -l help\n"
            "complete -c %1$s -n '__%1$s_is \"\"' -l version\n",
            program->name);
    for (const struct command *const *command = program->commands; *command; command++)
        write_command(out, program->name, *command);
}
