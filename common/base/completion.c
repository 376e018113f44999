#include "common/base/completion.h"

#include <string.h>

#include "common/base/array.h"

#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define SPACES " \n"

/* Whether `text` begins with a whole list of single words: "a or b", "a, b or c". */
static bool read_choices(const char *text, struct completion *completion)
{
    size_t used = 0;
    for (bool last = false;;) {
        text += strspn(text, SPACES);
        size_t bytes = strspn(text, WORD_LETTERS);
        if (!bytes || used + bytes + 2 > sizeof completion->words)
            return false;
        used += sprintf(completion->words + used, "%s%.*s", used ? " " : "", (int)bytes, text);
        text += bytes;
        text += strspn(text, SPACES);
        if (last)
            return strchr("(;,", *text) != NULL;
        last = strncmp(text, "or", 2) == 0 && strspn(text + 2, SPACES);
        if (!last && *text != ',')
            return false;
        text += last ? 2 : 1;
    }
}

struct completion completion_of_value(const struct option_spec *spec)
{
    static const struct {
        const char *value;
        enum completion_kind kind;
    } known[] = {
        {"FILE", COMPLETE_FILE}, {"PATH", COMPLETE_FILE}, {"DIR", COMPLETE_DIRECTORY},
        {"PID", COMPLETE_PID},   {"UNIT", COMPLETE_UNIT}, {"GROUP", COMPLETE_GROUP},
    };
    if (!spec->value)
        return (struct completion){COMPLETE_NOTHING};
    for (size_t i = 0; i < LENGTH(known); i++)
        if (strcmp(spec->value, known[i].value) == 0 || strcasecmp(spec->name, known[i].value) == 0)
            return (struct completion){known[i].kind};
    struct completion completion = {COMPLETE_WORDS};
    const char *colon = strchr(spec->help, ':');
    if (read_choices(spec->help, &completion) || (colon && read_choices(colon + 1, &completion)))
        return completion;
    return (struct completion){COMPLETE_NOTHING};
}

enum completion_kind completion_of_operands(const struct command *command)
{
    const char *first = command->usage + strspn(command->usage, "[");
    if (!command->max_operands || strcmp(strrchr(first, ' ') ?: "", " NAME") == 0)
        return COMPLETE_NOTHING;
    if (command->in_order)
        return COMPLETE_COMMAND;
    return strncmp(first, "PID", strlen("PID")) == 0 ? COMPLETE_PID : COMPLETE_FILE;
}

void completion_write_text(FILE *out, const char *text, const char *quote, const char *escaped)
{
    for (; *text; text++) {
        if (strchr(escaped, *text))
            fputc('\\', out);
        if (*text == '\'')
            fputs(quote, out);
        else
            fputc(*text == '\n' ? ' ' : *text, out);
    }
}
