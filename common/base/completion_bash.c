/* For the bash-completion package, whose helpers this uses. */
#include "common/base/completion.h"

static void write_action(FILE *out, const struct completion *completion)
{
    static const char *const actions[] = {
        [COMPLETE_NOTHING] = ":",
        [COMPLETE_FILE] = "_filedir",
        [COMPLETE_DIRECTORY] = "_filedir -d",
        [COMPLETE_PID] = "_pids",
        [COMPLETE_UNIT] =
            ("mapfile -t COMPREPLY < <(" COMPLETION_LIST_UNITS
             " | while read -r w; do [[ $w == \"$cur\"* ]] && printf '%q\\n' \"$w\"; done)"),
        [COMPLETE_GROUP] = "COMPREPLY=($(compgen -g -- \"$cur\"))",
        [COMPLETE_COMMAND] = "_command_offset \"$COMP_CWORD\"",
    };
    if (completion->kind == COMPLETE_WORDS)
        fprintf(out, "COMPREPLY=($(compgen -W '%s' -- \"$cur\"))", completion->words);
    else
        fputs(actions[completion->kind], out);
}

static void write_pattern(FILE *out, const struct option_spec *spec)
{
    fprintf(out, "--%s", spec->name);
    if (spec->letter)
        fprintf(out, "|-%c", spec->letter);
}

/* From the first operand on, the line belongs to the other program. COMP_WORDS has the = of
 * --name=value as a word of its own. */
static void write_handover(FILE *out, const struct option_spec **specs)
{
    fputs("        local i\n"
          "        for ((i = 2; i < COMP_CWORD; i++)); do\n"
          "            case ${COMP_WORDS[i]} in\n"
          "            --) _command_offset $((i + 1)); return ;;\n"
          "            =",
          out);
    for (; *specs; specs++) {
        if ((*specs)->value && !options_value_is_optional(*specs)) {
            fputc('|', out);
            write_pattern(out, *specs);
        }
    }
    fputs(") [[ ${COMP_WORDS[i + 1]} == = ]] || ((i++)) ;;\n"
          "            -*) ;;\n"
          "            *) _command_offset $i; return ;;\n"
          "            esac\n"
          "        done\n",
          out);
}

static void write_command(FILE *out, const struct command *command)
{
    const struct option_spec *specs[OPTIONS_MAX + 1];
    options_list(command->options, specs);
    fprintf(out, "    %s)\n", command->name);
    if (command->in_order)
        write_handover(out, specs);
    fputs("        case $prev in\n", out);
    for (const struct option_spec **spec = specs; *spec; spec++) {
        if (!(*spec)->value || options_value_is_optional(*spec))
            continue;
        struct completion completion = completion_of_value(*spec);
        fputs("        ", out);
        write_pattern(out, *spec);
        fputs(") ", out);
        write_action(out, &completion);
        fputs("; return ;;\n", out);
    }
    fputs("        esac\n"
          "        $split && return\n"
          "        if [[ $cur == -* ]]; then\n"
          "            COMPREPLY=($(compgen -W '",
          out);
    for (const struct option_spec **spec = specs; *spec; spec++)
        fprintf(out, " --%s", (*spec)->name);
    fputs("' -- \"$cur\"))\n        else\n            ", out);
    write_action(out, &(struct completion){completion_of_operands(command)});
    fputs("\n        fi ;;\n", out);
}

void completion_write_bash(FILE *out, const struct program *program)
{
    fprintf(out,
            "# bash completion, made by `%1$s --generate bash`\n"
            "_%1$s() {\n"
            "    local cur prev words cword split\n"
            "    _init_completion -s || return\n"
            "    if ((cword == 1)) || [[ $prev == help && $cword == 2 ]]; then\n"
            "        COMPREPLY=($(compgen -W '--help --version",
            program->name);
    for (const struct command *const *command = program->commands; *command; command++)
        fprintf(out, " %s", (*command)->name);
    fputs("' -- \"$cur\"))\n        return\n    fi\n    case ${words[1]} in\n", out);
    for (const struct command *const *command = program->commands; *command; command++)
        write_command(out, *command);
    fprintf(out, "    esac\n}\ncomplete -F _%1$s %1$s\n", program->name);
}
