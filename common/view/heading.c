#include "common/view/heading.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/view/amount.h"
#include "common/view/json_report.h"
#include "common/view/ledger_lines.h"

__attribute__((format(printf, 2, 3))) static void append(struct label *label, const char *format,
                                                         ...)
{
    size_t used = strlen(label->text);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(label->text + used, sizeof label->text - used, format, arguments);
    va_end(arguments);
    if ((size_t)length < sizeof label->text - used)
        return;
    char *end = label->text + sizeof label->text - sizeof "...";
    while ((*end & 0xc0) == 0x80) /* not within a character */
        end--;
    memcpy(end, "...", sizeof "...");
}

struct label heading_target(const struct profile *profile)
{
    struct label label = {""};
    const struct profile_process *target = profile->processes.items;
    size_t count = profile->processes.count;
    append(&label, "%s", count && target->name ? profile_text(profile, target->name) : "profile");
    if (count && target->pid)
        append(&label, " (pid %d)", target->pid);
    if (count > 1 && !target->pid && !profile->recording.imported) /* a cgroup, or the machine */
        append(&label, ", with %zu process%s", count - 1, count > 2 ? "es" : "");
    else if (count > 1)
        append(&label, " and %zu more process%s", count - 1, count > 2 ? "es" : "");
    if (profile->recording.title)
        append(&label, ": %s", profile_text(profile, profile->recording.title));
    return label;
}

struct label heading_thread(const struct profile *profile, uint32_t thread)
{
    struct label label = {""};
    const struct profile_thread *row = &profile->threads.items[thread];
    append(&label, "%s", row->name ? profile_text(profile, row->name) : "thread");
    if (row->tid)
        append(&label, " (%d)", row->tid);
    return label;
}

struct label heading_track(const struct profile *profile, const struct track *track)
{
    struct label label = heading_thread(profile, track->first->thread);
    append(&label, "%s", track->remainder ? ", without timestamps" : "");
    return label;
}

struct label heading_pair(const struct profile *profile, uint32_t key, uint32_t value)
{
    struct label label = {""};
    append(&label, "%s=%s", profile_text(profile, key), profile_text(profile, value));
    return label;
}

/* Stacks taken in a second of sampled CPU time. */
static double achieved_hz(const struct profile *profile)
{
    uint64_t sampled_ns = profile->recording.imported ? 0 : ledger_sampled_ns(profile);
    return sampled_ns ? (double)profile->recording.sample_count * NS_PER_S / (double)sampled_ns : 0;
}

static struct label rates_asked_for(const struct profile_recording *recording)
{
    struct label label = {""};
    if (recording->longest_period_ns)
        append(&label, "%.0f to ", NS_PER_S / (double)recording->longest_period_ns);
    append(&label, "%.0f", NS_PER_S / (double)recording->period_ns);
    return label;
}

void heading_print_origin(const struct screen *screen, const struct profile *profile)
{
    const struct profile_recording *recording = &profile->recording;
    screen_heading(screen, "%s", heading_target(profile).text);
    struct label window = {""};
    if (recording->duration_ns || recording->running)
        append(&window, "%s", amount_time((double)recording->duration_ns).text);
    if (*window.text && recording->start_unix_ns)
        append(&window, " from %s", amount_date(recording->start_unix_ns).text);
    if (*window.text && recording->host)
        append(&window, " on %s", profile_text(profile, recording->host));
    if (*window.text)
        screen_field(screen, "Window", "%s%s", window.text,
                     recording->running ? ", still running" : "");
    const char *engine = profile_text(profile, recording->engine);
    if (recording->imported)
        screen_field(
            screen, "Source", "%s%s%s; %s in all", engine, recording->metric ? ", " : "",
            profile_text(profile, recording->metric),
            amount_with_unit(profile, (double)profile_weight_before_selection(profile)).text);
    else
        screen_field(screen, "Engine", "%s, %.0f Hz achieved of %s Hz; %ju samples", engine,
                     achieved_hz(profile), rates_asked_for(recording).text,
                     (uintmax_t)recording->sample_count);
}

struct label heading_doubt(const struct profile *profile)
{
    struct label label;
    snprintf(label.text, sizeof label.text,
             "Frees can be lost here, so up to %s of the live heap may have been freed.",
             amount_bytes((double)profile->recording.heap_doubtful_bytes).text);
    return label;
}

int heading_print_accounts(const struct screen *screen, const struct profile *profile)
{
    const struct profile_recording *recording = &profile->recording;
    if (!recording->imported) {
        AUTO(ledger_deinit) struct ledger ledger;
        if (ledger_init(&ledger, profile, ledger_sampled_ns(profile)) < 0)
            return -ENOMEM;
        ledger_lines_print(screen->stream, &ledger, "");
    }
    if (recording->reweighed)
        screen_field(screen, "Metric", "%s: %s in all", profile_metric(profile),
                     amount_weight(profile, (double)profile_weight_before_selection(profile)).text);
    if (recording->heap_doubtful_bytes)
        screen_field(screen, "Warning", "%s", heading_doubt(profile).text);
    if (recording->selection) {
        double shown = (double)profile_weight(profile), all = shown + (double)recording->hidden_ns;
        screen_field(screen, "Selection", "%s: %s shown (%s)",
                     profile_text(profile, recording->selection),
                     amount_with_unit(profile, shown).text, amount_share(shown, all).text);
    }
    ARRAY_EACH (note, &profile->notes)
        screen_field(screen, "Note", "%s", profile_text(profile, *note));
    return 0;
}

int heading_print(const struct screen *screen, const struct profile *profile)
{
    heading_print_origin(screen, profile);
    int result = heading_print_accounts(screen, profile);
    fputc('\n', screen->stream);
    return result;
}

char *heading_text(const struct profile *profile)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return NULL;
    struct screen screen = screen_of(stream);
    heading_print_origin(&screen, profile);
    int result = heading_print_accounts(&screen, profile);
    return fclose(stream) == 0 && result == 0 ? TAKE(text) : NULL;
}

static json_t *recording_json(const struct profile *profile)
{
    const struct profile_recording *recording = &profile->recording;
    return json_pack(
        "{ss ss ss ss ss sI sI so sf sI sb sI}", "uid", profile_text(profile, recording->uid),
        "title", profile_text(profile, recording->title), "host",
        profile_text(profile, recording->host), "engine", profile_text(profile, recording->engine),
        "engine_reason", profile_text(profile, recording->engine_reason), "start_unix_ns",
        (json_int_t)recording->start_unix_ns, "duration_ns", (json_int_t)recording->duration_ns,
        "period", json_report_weight(profile, profile_grain(profile)), "achieved_hz",
        achieved_hz(profile), "sample_count", (json_int_t)recording->sample_count, "running",
        recording->running, "children_ns", (json_int_t)recording->children_ns);
}

json_t *heading_json(const struct profile *profile)
{
    const struct profile_recording *recording = &profile->recording;
    AUTO(ledger_deinit) struct ledger ledger;
    if (ledger_init(&ledger, profile, ledger_sampled_ns(profile)) < 0)
        return NULL;
    json_t *notes = json_array();
    ARRAY_EACH (note, &profile->notes)
        notes = json_push(notes, json_string(profile_text(profile, *note)));
    return json_pack("{ss so so ss ss ss so so so}", "target", heading_target(profile).text,
                     "recording", recording_json(profile), "ledger",
                     recording->imported ? json_null() : ledger_lines_json(&ledger), "selection",
                     profile_text(profile, recording->selection), "unit", amount_unit_name(profile),
                     "metric", profile_text(profile, recording->metric), "total",
                     json_report_weight(profile, profile_weight(profile)), "hidden",
                     json_report_weight(profile, recording->hidden_ns), "notes", notes);
}
