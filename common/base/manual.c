#include "common/base/manual.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/base/version.h"

#define MAX_NAME_BYTES 64

/* roff would typeset these as other glyphs, which cannot be pasted into a shell. */
static void write_literal(FILE *out, const char *text, size_t bytes)
{
    static const char special[] = "\\-'`\"~^";
    static const char *const escapes[] = {"\\e",   "\\-",   "\\(aq", "\\(ga",
                                          "\\(dq", "\\(ti", "\\(ha"};
    for (size_t i = 0; i < bytes; i++) {
        const char *found = strchr(special, text[i]);
        if (found)
            fputs(escapes[found - special], out);
        else
            fputc(text[i], out);
    }
}

static void write_line(FILE *out, const char *text, size_t bytes)
{
    if (*text == '.')
        fputs("\\&", out);
    write_literal(out, text, bytes);
    fputc('\n', out);
}

void manual_prose(FILE *out, const char *text)
{
    bool bold = false, line_start = true;
    for (; *text; text++) {
        if (line_start && strchr(". ", *text))
            fputs(*text == '.' ? "\\&" : ".br\n\\&", out);
        if (line_start && *text == '\n')
            fputs(".PP", out);
        if (*text == '`')
            fputs((bold = !bold) ? "\\fB" : "\\fR", out);
        else
            write_literal(out, text, 1);
        line_start = *text == '\n';
    }
    if (!line_start)
        fputc('\n', out);
}

void manual_begin(FILE *out, const char *name, int section, const char *summary)
{
    const char *epoch = getenv("SOURCE_DATE_EPOCH");
    time_t moment = epoch ? strtoll(epoch, NULL, 10) : time(NULL);
    struct tm day = {0};
    char date[32];
    gmtime_r(&moment, &day);
    strftime(date, sizeof date, "%F", &day);
    fputs(".TH ", out);
    for (const char *letter = name; *letter; letter++)
        fputc(toupper(*letter), out);
    fprintf(out, " %d %s \"profd " PROFD_VERSION "\"\n.nh\n.ad l\n.SH NAME\n", section, date);
    write_literal(out, name, strlen(name));
    fputs(" \\- ", out);
    write_line(out, summary, strlen(summary));
}

static void write_examples(FILE *out, const char *examples)
{
    fputs(".SH EXAMPLES\n.EX\n", out);
    while (*examples) {
        size_t bytes = strcspn(examples, "\n");
        write_line(out, examples, bytes);
        examples += bytes + (examples[bytes] == '\n');
    }
    fputs(".EE\n", out);
}

static void write_options(FILE *out, const struct option_group *groups)
{
    const struct option_spec *specs[OPTIONS_MAX + 1];
    options_list(groups, specs);
    fputs(".SH OPTIONS\n", out);
    for (const struct option_spec **spec = specs; *spec; spec++) {
        fputs(".TP\n", out);
        if ((*spec)->letter)
            fprintf(out, "\\fB\\-%c\\fR, ", (*spec)->letter);
        fputs("\\fB\\-\\-", out);
        write_literal(out, (*spec)->name, strlen((*spec)->name));
        const char *separator = options_value_is_optional(*spec) ? "" : " ";
        if ((*spec)->value)
            fprintf(out, "\\fR%s\\fI%s", separator, (*spec)->value);
        fputs("\\fR\n", out);
        manual_prose(out, (*spec)->help);
    }
}

static void write_program(FILE *out, const struct program *program)
{
    manual_begin(out, program->name, 1, program->summary);
    fprintf(out, ".SH SYNOPSIS\n.B %s\n.IR COMMAND \" [\" OPTIONS ]\n.SH COMMANDS\n",
            program->name);
    for (const struct command *const *command = program->commands; *command; command++) {
        fprintf(out, ".TP\n.BR %s\\-%s (1)\n", program->name, (*command)->name);
        manual_prose(out, (*command)->summary);
    }
    write_examples(out, program->examples);
    fputs(".SH EXIT STATUS\n", out);
    manual_prose(out, "Unless a command says otherwise: 0 on success, 1 on failure, and 2 for a\n"
                      "wrong command line.");
    fprintf(out, ".SH SEE ALSO\n.BR %s (1),\n.BR profd.conf (5)\n", program->companion);
}

static void write_command(FILE *out, const struct program *program, const struct command *command)
{
    char name[MAX_NAME_BYTES];
    snprintf(name, sizeof name, "%s-%s", program->name, command->name);
    manual_begin(out, name, 1, command->summary);
    fprintf(out, ".SH SYNOPSIS\n.B %s %s\n", program->name, command->name);
    manual_prose(out, command->usage);
    if (command->description) {
        fputs(".SH DESCRIPTION\n", out);
        manual_prose(out, command->description);
    }
    write_options(out, command->options);
    write_examples(out, command->examples);
    fprintf(out, ".SH SEE ALSO\n.BR %s (1),\n.BR %s (1)\n", program->name, program->companion);
}

void manual_list_pages(FILE *out, const struct program *program)
{
    fprintf(out, "%s.1\n", program->name);
    for (const struct command *const *command = program->commands; *command; command++)
        fprintf(out, "%s-%s.1\n", program->name, (*command)->name);
    if (program->write_config_page)
        fprintf(out, "%s.conf.5\n", program->name);
}

static bool is_page(const char *page, const char *program, const char *suffix, int section)
{
    char name[MAX_NAME_BYTES];
    int bytes = snprintf(name, sizeof name, "%s%s.%d", program, suffix, section);
    return strcmp(page, name) == 0 || (strncmp(page, name, bytes - 2) == 0 && !page[bytes - 2]);
}

int manual_write(FILE *out, const struct program *program, const char *page, struct error *error)
{
    if (program->write_config_page && is_page(page, program->name, ".conf", 5)) {
        program->write_config_page(out);
        return 0;
    }
    if (is_page(page, program->name, "", 1)) {
        write_program(out, program);
        return 0;
    }
    for (const struct command *const *command = program->commands; *command; command++) {
        char suffix[MAX_NAME_BYTES];
        snprintf(suffix, sizeof suffix, "-%s", (*command)->name);
        if (is_page(page, program->name, suffix, 1)) {
            write_command(out, program, *command);
            return 0;
        }
    }
    return error_set(error, -ENOENT, "there is no page '%s'; `%s --generate pages` lists them",
                     page, program->name);
}
