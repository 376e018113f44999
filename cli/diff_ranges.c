#include "cli/diff_ranges.h"

#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/command.h"
#include "common/view/amount.h"

/* A side that is no file. */
struct wish {
    struct history_choices choices;
    struct moment since, until;
    char text[256];
};

/* A bare number is more likely a mistyped file than a number of seconds. */
static bool parse_operand(const char *operand, struct wish *wish)
{
    if (!strcmp(operand, "-") || access(operand, F_OK) == 0 ||
        !operand[strspn(operand, "0123456789.")] ||
        snprintf(wish->text, sizeof wish->text, "%s", operand) >= (int)sizeof wish->text)
        return false;
    char *dots = strstr(wish->text, "..");
    if (!dots)
        return moment_parse(wish->text, &wish->choices.at, NULL) == 0;
    *dots = '\0';
    return (!*wish->text || moment_parse(wish->text, &wish->since, NULL) == 0) &&
           (!dots[2] || moment_parse(dots + 2, &wish->until, NULL) == 0);
}

/* With `earlier`, the range before that of the wish. */
static int read_range(struct diff_inputs *inputs, int side, struct source *source,
                      const struct wish *wish, bool earlier, struct error *error)
{
    AUTO(history_close) struct history history;
    struct history_range range = {0};
    int result =
        history_open(&history, &wish->choices, source->daemon.socket, error)
            ?: history_resolve(&history, &wish->choices, &wish->since, &wish->until, &range, error);
    if (result < 0)
        return result;
    uint64_t end_ns = MAX(MIN(range.until_unix_ns, range.asked_unix_ns), range.since_unix_ns);
    if (earlier) {
        uint64_t length_ns = end_ns - range.since_unix_ns;
        end_ns = range.until_unix_ns = range.since_unix_ns;
        range.since_unix_ns -= MIN(range.since_unix_ns, length_ns);
    }
    error_set(&inputs->names[side], 0, "%s to %s",
              range.since_unix_ns ? amount_date(range.since_unix_ns).text : "the start",
              amount_date(end_ns).text);
    return history_load(&history, &range, &inputs->profiles[side], &inputs->held_ns[side], error)
               ?: source_finish_history(source, &inputs->profiles[side], error);
}

int diff_inputs_read(struct diff_inputs *inputs, struct source *source,
                     const struct operands *operands, struct error *error)
{
    *inputs = (struct diff_inputs){0};
    struct wish options = {source->history, source->filter.since, source->filter.until};
    if (operands->count == DIFF_SIDES && options.choices.at.kind)
        return error_set(error, COMMAND_MISUSE,
                         "--at stands for AFTER, so give at most BEFORE with it");
    if (operands->count < DIFF_SIDES && !options.since.kind && !options.choices.at.kind)
        return error_set(error, COMMAND_MISUSE,
                         "give two files or ranges, or name the later range with --since or --at");
    if (operands->count < DIFF_SIDES)
        source->filter.since = source->filter.until = (struct moment){0};
    int result = 0;
    for (int side = 0; !result && side < DIFF_SIDES; side++) {
        const char *operand = (size_t)side < operands->count ? operands->items[side] : NULL;
        struct wish wish = {{options.choices.service, options.choices.directory}};
        if (!operand || parse_operand(operand, &wish)) {
            result = read_range(inputs, side, source, operand ? &wish : &options,
                                !operand && side == DIFF_BEFORE, error);
        } else {
            error_set(&inputs->names[side], 0, "%s", operand);
            result = source_read_file(source, operand, &inputs->profiles[side], error);
        }
    }
    return result;
}

void diff_inputs_deinit(struct diff_inputs *inputs)
{
    for (int side = 0; side < DIFF_SIDES; side++)
        profile_deinit(&inputs->profiles[side]);
}
