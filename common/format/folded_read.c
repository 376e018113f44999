#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/format/folded.h"
#include "common/format/readers.h"
#include "common/profile/limits.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define MAX_COUNT_BYTES 64
#define FRACTION_SCALE 1000000 /* the weight of a sample, once a count has had a fraction */

struct text {
    const char *start, *end;
};

/* A frame of the line before. */
struct step {
    size_t end; /* the offset of the `;` or the end that follows it */
    uint32_t node;
};

struct reader {
    struct profile *profile;
    struct error *error;
    ARRAY(uint32_t) frames; /* plus 1, by the string that spells them */
    struct text previous;
    ARRAY(struct step) steps;
    uint64_t sum;
    size_t line, records, doubled, skipped, first_skipped;
};

static size_t length_of(struct text text)
{
    return (size_t)(text.end - text.start);
}

static bool begins(struct text text, const char *start)
{
    return length_of(text) >= strlen(start) && memcmp(text.start, start, strlen(start)) == 0;
}

static bool ends(struct text text, const char *end)
{
    return length_of(text) >= strlen(end) && memcmp(text.end - strlen(end), end, strlen(end)) == 0;
}

static bool is_space(char character)
{
    return character == ' ' || character == '\t' || character == '\x1a';
}

static inline struct text trim(struct text text)
{
    while (text.start < text.end && is_space(*text.start))
        text.start++;
    while (text.start < text.end && (is_space(text.end[-1]) || ends(text, NO_BREAK_SPACE)))
        text.end -= is_space(text.end[-1]) ? 1 : strlen(NO_BREAK_SPACE);
    return text;
}

/* Takes the last word off the text. */
static struct text take_word(struct text *text)
{
    struct text word = {text->end, text->end};
    while (word.start > text->start && !is_space(word.start[-1]) &&
           !ends((struct text){text->start, word.start}, NO_BREAK_SPACE))
        word.start--;
    *text = trim((struct text){text->start, word.start});
    return word;
}

/* Whether it is meant as a number, be it a well-formed one or not. */
static bool looks_numeric(struct text word)
{
    bool has_digit = false;
    for (const char *at = word.start; at < word.end; at++) {
        bool digit = *at >= '0' && *at <= '9';
        if (!digit && !strchr(has_digit ? "+-.,'_eE" : "+-.,", *at))
            return false;
        has_digit |= digit;
    }
    return has_digit;
}

static int allow_fractions(struct reader *reader)
{
    if (reader->sum > LIMIT_WEIGHT / FRACTION_SCALE)
        return limits_refuse_weight(reader->error);
    reader->sum *= FRACTION_SCALE;
    reader->profile->recording.period_ns = FRACTION_SCALE;
    ARRAY_EACH (node, &reader->profile->nodes)
        node->self_ns *= FRACTION_SCALE;
    return 0;
}

static int parse_count(struct reader *reader, struct text word, uint64_t *weight)
{
    char text[MAX_COUNT_BYTES + 1] = "", *end;
    memcpy(text, word.start, MIN(length_of(word), MAX_COUNT_BYTES));
    long double count = (long double)strtoull(text, &end, 10);
    if (*end || *text == '-')
        count = strtold(text, &end);
    if ((size_t)(end - text) != length_of(word) || count < 0)
        return error_set(reader->error, -EBADMSG,
                         "line %zu: '%s' is not a count; write it as 1234 or 12.5, without a sign "
                         "or separators",
                         reader->line, text);
    if (count > LIMIT_WEIGHT)
        return limits_refuse_weight(reader->error);
    const uint64_t *period = &reader->profile->recording.period_ns;
    int result = *period == 1 && count != (uint64_t)count ? allow_fractions(reader) : 0;
    count = count * *period + 0.5L;
    if (!result && count > LIMIT_WEIGHT - reader->sum)
        result = limits_refuse_weight(reader->error);
    *weight = result ? 0 : (uint64_t)count;
    reader->sum += *weight;
    return result;
}

static uint32_t new_frame(struct profile *profile, struct text name)
{
    bool in_kernel =
        ends(name, FOLDED_KERNEL_SUFFIX) && length_of(name) > strlen(FOLDED_KERNEL_SUFFIX);
    name.end -= in_kernel ? strlen(FOLDED_KERNEL_SUFFIX) : 0;
    uint32_t id = string_pool_intern_bytes(&profile->strings, name.start, length_of(name));
    const char *text = id ? profile_text(profile, id) : "[unknown]";
    return profile_intern_label(profile, text, in_kernel ? FUNCTION_KERNEL : import_kind_of(text));
}

static uint32_t frame_of(struct reader *reader, struct text name)
{
    uint32_t id = string_pool_intern_bytes(&reader->profile->strings, name.start, length_of(name));
    while (reader->frames.count <= id)
        if (ARRAY_PUSH(&reader->frames, 0) < 0)
            return PROFILE_NONE;
    if (!reader->frames.items[id])
        reader->frames.items[id] = new_frame(reader->profile, name) + 1;
    return reader->frames.items[id] - 1;
}

/* Files are mostly sorted, so a stack shares most of its frames with the one before. */
static void keep_shared_steps(struct reader *reader, struct text stack)
{
    size_t same = 0, most = MIN(length_of(stack), length_of(reader->previous));
    while (same + 8 <= most && memcmp(stack.start + same, reader->previous.start + same, 8) == 0)
        same += 8;
    while (same < most && stack.start[same] == reader->previous.start[same])
        same++;
    while (reader->steps.count && reader->steps.items[reader->steps.count - 1].end >= same)
        reader->steps.count--;
    reader->previous = stack;
}

static int add_stack(struct reader *reader, struct text stack, uint64_t weight)
{
    struct profile *profile = reader->profile;
    keep_shared_steps(reader, stack);
    struct step step = {SIZE_MAX, PROFILE_NONE};
    if (reader->steps.count)
        step = reader->steps.items[reader->steps.count - 1];
    while (step.end != length_of(stack)) {
        struct text name = {stack.start + (step.end + 1), stack.end};
        name.end = memchr(name.start, ';', length_of(name)) ?: stack.end;
        step.end = (size_t)(name.end - stack.start);
        name = trim(name);
        if (!length_of(name) && step.end == length_of(stack) && step.node != PROFILE_NONE)
            break; /* a `;` at the end */
        uint32_t frame = frame_of(reader, name);
        step.node =
            frame == PROFILE_NONE ? frame : profile_intern_node(profile, 0, step.node, frame);
        if (step.node == PROFILE_NONE || ARRAY_PUSH(&reader->steps, step) < 0)
            return -ENOMEM;
        if (profile->nodes.count > LIMIT_ROWS)
            return limits_refuse_rows("nodes", reader->error);
    }
    profile->nodes.items[step.node].self_ns += weight;
    return 0;
}

static int read_line(struct reader *reader, struct text line)
{
    if (begins(line, TEXT_BYTE_ORDER_MARK)) /* on any line, where files were joined */
        line.start += strlen(TEXT_BYTE_ORDER_MARK);
    line = trim(line);
    if (!length_of(line) || begins(line, "#") || begins(line, "//"))
        return 0;
    struct text count = take_word(&line);
    if (!length_of(line) || !looks_numeric(count)) {
        reader->first_skipped = reader->skipped++ ? reader->first_skipped : reader->line;
        return 0;
    }
    if (reader->doubled == reader->records++) {
        struct text rest = line, word = take_word(&rest);
        reader->doubled += length_of(rest) && looks_numeric(word);
    }
    uint64_t weight = 0;
    return parse_count(reader, count, &weight) ?: weight ? add_stack(reader, line, weight) : 0;
}

static int read_lines(struct reader *reader, struct text rest)
{
    char separator = memchr(rest.start, '\n', length_of(rest)) ? '\n' : '\r';
    int result = 0;
    while (!result && rest.start < rest.end) {
        const char *end = memchr(rest.start, separator, length_of(rest));
        struct text line = {rest.start, end ?: rest.end};
        rest.start = end ? end + 1 : rest.end;
        while (ends(line, "\r"))
            line.end--;
        reader->line++;
        result = read_line(reader, line);
    }
    return result;
}

static int judge_lines(const struct reader *reader, struct error *warning)
{
    if (!reader->records || reader->skipped > 3 * reader->records)
        return error_set(reader->error, -EBADMSG,
                         "this is no profile: it is neither a snapshot nor pprof, and %s lines are "
                         "folded stacks such as `main;work 12`",
                         reader->records ? "few of its" : "none of its");
    struct error remark;
    if (reader->skipped)
        error_set(&remark, 0, "Skipped %zu line%s that %s no stack and count, first line %zu.",
                  reader->skipped, reader->skipped > 1 ? "s" : "",
                  reader->skipped > 1 ? "have" : "has", reader->first_skipped);
    else if (reader->doubled == reader->records)
        error_set(&remark, 0,
                  "Every line ends in two numbers. The last was taken as the count, and the other "
                  "as part of a name; to compare two profiles, give both to `profctl diff`.");
    else
        return 0;
    error_set(warning, 0, "%s", remark.message);
    return profile_add_note(reader->profile, "%s", remark.message);
}

static int convert_to_time(struct reader *reader, uint32_t rate_hz)
{
    struct profile_recording *recording = &reader->profile->recording;
    uint64_t period_ns = NS_PER_S / rate_hz ?: 1, scale = recording->period_ns;
    if ((__uint128_t)reader->sum * period_ns / scale > LIMIT_WEIGHT)
        return limits_refuse_weight(reader->error);
    ARRAY_EACH (node, &reader->profile->nodes)
        node->self_ns = (uint64_t)((__uint128_t)node->self_ns * period_ns / scale);
    recording->unit = UNIT_NANOSECONDS;
    recording->period_ns = period_ns;
    return 0;
}

int folded_read(struct profile *profile, const void *bytes, size_t length,
                const struct import_options *options, struct error *warning, struct error *error)
{
    struct reader reader = {profile, error};
    profile->recording.unit = UNIT_SAMPLES;
    profile->recording.period_ns = 1;
    int result = import_begin(profile, "folded stacks", options->name)
                     ?: read_lines(&reader, (struct text){bytes, (const char *)bytes + length})
                     ?: judge_lines(&reader, warning);
    profile->recording.sample_count = reader.sum / profile->recording.period_ns;
    ARRAY_FREE(&reader.frames);
    ARRAY_FREE(&reader.steps);
    return result ?: options->rate_hz ? convert_to_time(&reader, options->rate_hz) : 0;
}
