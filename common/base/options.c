#include "common/base/options.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <sys/param.h>
#include <sys/types.h>

#include "common/base/array.h"
#include "common/base/duration.h"
#include "common/base/text.h"

enum {
    FIRST_LONG_CODE = 256, /* getopt's code for entry 0; lower ones are letters */
    MAX_WORD_BYTES = 32,
    HELP_COLUMN = 28,
};

static const struct option_spec builtin_options[] = {
    {"help", 'h', .help = "show this help"},
    {"version", .help = "show the version"},
    {0},
};

int option_flag(const char *text, void *field, struct error *error)
{
    (void)text, (void)error;
    *(bool *)field = true;
    return 0;
}

int option_text(const char *text, void *field, struct error *error)
{
    if (!*text)
        return error_set(error, -EINVAL, "the value is empty");
    *(const char **)field = text;
    return 0;
}

int options_number(const char *text, uint32_t low, uint32_t high, uint32_t *number,
                   struct error *error)
{
    unsigned long long value = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, TEXT_DIGITS)] || value < low || value > high)
        return error_set(error, -EINVAL, "'%s' is not a whole number from %u to %u", text, low,
                         high);
    *number = value;
    return 0;
}

int option_count(const char *text, void *field, struct error *error)
{
    return options_number(text, 1, UINT32_MAX, field, error);
}

int option_pid(const char *text, void *field, struct error *error)
{
    uint32_t pid = 0;
    if (options_number(text, 1, INT32_MAX, &pid, NULL) < 0)
        return error_set(error, -EINVAL, "'%s' is not a process id; `pgrep -a NAME` finds one",
                         text);
    *(pid_t *)field = (pid_t)pid;
    return 0;
}

int option_duration(const char *text, void *field, struct error *error)
{
    const char *rest = text;
    uint64_t ns;
    if (!duration_take(&rest, &ns) || *rest || !ns)
        return error_set(error, -EINVAL, "'%s' is not a duration such as 10s, 500ms or 1.5m", text);
    *(uint64_t *)field = ns;
    return 0;
}

int option_size(const char *text, void *field, struct error *error)
{
    static const struct {
        const char *suffix;
        uint64_t factor;
    } units[] = {{"", 1},         {"K", 1 << 10},  {"KB", 1 << 10},  {"KiB", 1 << 10},
                 {"M", 1 << 20},  {"MB", 1 << 20}, {"MiB", 1 << 20}, {"G", 1 << 30},
                 {"GB", 1 << 30}, {"GiB", 1 << 30}};
    char *suffix;
    double number = strtod(text, &suffix);
    bool decimal = suffix == text + strspn(text, TEXT_DIGITS "."); /* and not "nan" or "0x1" */
    for (size_t i = 0; decimal && i < LENGTH(units); i++) {
        double bytes = number * (double)units[i].factor + 0.5;
        if (strcasecmp(suffix, units[i].suffix) == 0 && bytes >= 1 && bytes < 0x1p62) {
            *(uint64_t *)field = (uint64_t)bytes;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "'%s' is not a size such as 64M or 1.5G", text);
}

int options_choice(const char *text, const char *const *names, struct error *error)
{
    struct error list = {""};
    for (int i = 0; names[i]; i++) {
        if (strcmp(text, names[i]) == 0)
            return i;
        error_set(&list, 0, "%s%s%s", list.message, i ? ", " : "", names[i]);
    }
    return error_set(error, -EINVAL, "'%s' is not one of %s", text, list.message);
}

/* Edits that turn one word into the other, where swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_bytes, const char *b, size_t b_bytes)
{
    size_t cost[MAX_WORD_BYTES + 1][MAX_WORD_BYTES + 1];
    for (size_t i = 0; i <= a_bytes; i++) {
        for (size_t j = 0; j <= b_bytes; j++) {
            size_t best = i + j;
            if (i && j) {
                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_bytes][b_bytes];
}

unsigned options_resemblance(const char *typed, const char *name)
{
    size_t typed_bytes = strcspn(typed, "="), name_bytes = strlen(name);
    if (typed_bytes < 2 || typed_bytes > MAX_WORD_BYTES || name_bytes > MAX_WORD_BYTES)
        return 0;
    size_t edits = edit_distance(typed, typed_bytes, name, name_bytes);
    if (edits <= (typed_bytes > 4 ? 2 : 1))
        return 4 - edits;
    return strncmp(typed, name, MIN(typed_bytes, name_bytes)) == 0;
}

/* The tables, as getopt_long wants them. */
struct option_index {
    struct option longs[OPTIONS_MAX + 1];
    char letters[2 * OPTIONS_MAX + 3];
    const struct option_spec *specs[OPTIONS_MAX];
    size_t offsets[OPTIONS_MAX];
    int count;
};

static void index_add(struct option_index *index, const struct option_group *group)
{
    for (const struct option_spec *spec = group->options; spec->name; spec++) {
        int i = index->count++;
        if (i == OPTIONS_MAX)
            abort();
        index->specs[i] = spec;
        index->offsets[i] = group->offset + spec->offset;
        index->longs[i] = (struct option){
            spec->name, options_value_is_optional(spec) ? optional_argument : !!spec->value, NULL,
            FIRST_LONG_CODE + i};
        if (spec->letter)
            sprintf(strchr(index->letters, 0), "%c%s", spec->letter, spec->value ? ":" : "");
    }
}

static void index_build(struct option_index *index, const struct option_group *groups)
{
    for (; groups && groups->options; groups++)
        index_add(index, groups);
    index_add(index, &(struct option_group){builtin_options});
}

/* The entry for one of getopt's codes, or -1. */
static int index_find(const struct option_index *index, int code)
{
    for (int i = 0; code && i < index->count; i++)
        if (code == FIRST_LONG_CODE + i || code == index->specs[i]->letter)
            return i;
    return -1;
}

/* The option among these that takes a word which was mistaken for an option itself, or NULL. */
static const char *option_for_value(const struct option_index *index, const char *word)
{
    static const struct {
        const char *word, *option;
    } values[] = {
        {"wall", "mode"},    {"wall", "metric"},  {"bpf", "engine"}, {"tree", "view"},
        {"flat", "view"},    {"callers", "view"}, {"lines", "view"}, {"timeline", "view"},
        {"heap", "view"},    {"html", "format"},  {"svg", "format"}, {"folded", "format"},
        {"pprof", "format"},
    };
    for (size_t i = 0; i < LENGTH(values); i++)
        for (int j = 0; j < index->count && strcmp(word, values[i].word) == 0; j++)
            if (strcmp(index->specs[j]->name, values[i].option) == 0)
                return values[i].option;
    return NULL;
}

static int refuse_option(const struct option_index *index, const char *argument,
                         struct error *error)
{
    int known = index_find(index, optopt);
    if (known >= 0) {
        const struct option_spec *spec = index->specs[known];
        return error_set(error, -EINVAL, "--%s %s%s", spec->name,
                         spec->value ? "needs a value: " : "takes no value", spec->value ?: "");
    }
    if (optopt)
        return error_set(error, -EINVAL, "unknown option '-%c'", optopt);
    const char *nearest = option_for_value(index, argument + 2);
    if (nearest)
        return error_set(error, -EINVAL, "unknown option '%s'; did you mean --%s %s?", argument,
                         nearest, argument + 2);
    for (unsigned i = 0, best = 0; i < (unsigned)index->count; i++) {
        unsigned score = options_resemblance(argument + 2, index->specs[i]->name);
        if (score > best && index->specs[i]->help)
            best = score, nearest = index->specs[i]->name;
    }
    if (nearest)
        return error_set(error, -EINVAL, "unknown option '%s'; did you mean --%s?", argument,
                         nearest);
    return error_set(error, -EINVAL, "unknown option '%s'", argument);
}

int options_parse(const struct option_group *groups, bool in_order, int argc, char **argv,
                  void *settings, struct operands *operands, struct error *error)
{
    struct option_index index = {0};
    snprintf(index.letters, sizeof index.letters, "%s:", in_order ? "+" : "");
    index_build(&index, groups);
    optind = 0; /* also resets getopt's hidden state */
    for (int code; (code = getopt_long(argc, argv, index.letters, index.longs, NULL)) != -1;) {
        int i = index_find(&index, code);
        if (i < 0)
            return refuse_option(&index, argv[optind - 1], error);
        const struct option_spec *spec = index.specs[i];
        if (!spec->parse)
            return spec == builtin_options ? OPTIONS_HELP : OPTIONS_VERSION;
        int result = spec->parse(optarg, (char *)settings + index.offsets[i], error);
        if (result < 0)
            return error_set(error, result, "--%s: %s", spec->name, error->message);
    }
    *operands = (struct operands){argv + optind, argc - optind};
    return OPTIONS_PARSED;
}

void options_list(const struct option_group *groups,
                  const struct option_spec *specs[static OPTIONS_MAX + 1])
{
    struct option_index index = {0};
    index_build(&index, groups);
    for (int i = 0; i < index.count; i++)
        if (index.specs[i]->help)
            *specs++ = index.specs[i];
    *specs = NULL;
}

void options_print_help(const struct option_group *groups, FILE *out)
{
    const struct option_spec *specs[OPTIONS_MAX + 1];
    options_list(groups, specs);
    for (int i = 0; specs[i]; i++) {
        const struct option_spec *spec = specs[i];
        int column = spec->letter ? fprintf(out, "  -%c, ", spec->letter) : fprintf(out, "      ");
        column +=
            fprintf(out, "--%s%s%s", spec->name,
                    spec->value && !options_value_is_optional(spec) ? " " : "", spec->value ?: "");
        for (const char *line = spec->help; *line; column = 0) {
            if (column > HELP_COLUMN - 2)
                fputc('\n', out), column = 0;
            int bytes = (int)strcspn(line, "\n");
            fprintf(out, "%*s%.*s\n", HELP_COLUMN - column, "", bytes, line);
            line += bytes + (line[bytes] == '\n');
        }
    }
}
