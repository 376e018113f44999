#include <inttypes.h>
#include <string.h>

#include "cli/query.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/view/amount.h"
#include "common/view/ledger_lines.h"
#include "common/view/screen.h"

static int print_ledger(const json_t *recording)
{
    AUTO(ledger_deinit)
    struct ledger ledger = {
        .kernel_ns = reply_number(recording, "kernel_ns"),
        .sampled_ns = reply_number(recording, "sampled_ns"),
        .unsampled_ns = reply_number(recording, "unsampled_ns"),
        .truncated_ns = reply_number(recording, "truncated_ns"),
    };
    size_t index;
    json_t *loss;
    json_array_foreach (json_object_get(recording, "losses"), index, loss) {
        bool cut = strcmp(reply_text(loss, "kind"), ledger_kind_name(LOSS_TRUNCATED)) == 0;
        struct ledger_entry entry = {cut ? LOSS_TRUNCATED : LOSS_UNSAMPLED,
                                     reply_text(loss, "reason"), reply_number(loss, "count"),
                                     reply_number(loss, "time_ns")};
        if (ARRAY_PUSH(&ledger.entries, entry) < 0)
            return -ENOMEM;
    }
    ledger_lines_print(stdout, &ledger, "");
    return 0;
}

static const char *plural(uint64_t count, const char *ending)
{
    return count == 1 ? "" : ending;
}

static int print_recording(const struct screen *screen, const json_t *recording)
{
    const char *title = reply_text(recording, "title");
    const char *reason = reply_text(recording, "engine_reason");
    uint64_t samples = reply_number(recording, "sample_count");
    uint64_t threads = reply_number(recording, "thread_count");
    uint64_t processes = reply_number(recording, "process_count");
    uint64_t children_ns = reply_number(recording, "children_ns");
    screen_field(screen, "Recording", "%s%s%s", reply_text(recording, "uid"), *title ? ": " : "",
                 title);
    screen_field(screen, "Window", "%s from %s",
                 amount_time((double)reply_number(recording, "duration_ns")).text,
                 amount_date(reply_number(recording, "start_unix_ns")).text);
    screen_field(screen, "Engine", "%s at %.0f Hz%s%s", reply_text(recording, "engine"),
                 NS_PER_S / (double)(reply_number(recording, "period_ns") ?: 1),
                 *reason ? ": " : "", reason);
    if (strcmp(reply_text(recording, "mode"), "wall") == 0)
        screen_field(screen, "Mode", "wall: time off the CPU is recorded too");
    screen_field(screen, "Samples",
                 "%" PRIu64 ", from %" PRIu64 " thread%s in %" PRIu64 " process%s", samples,
                 threads, plural(threads, "s"), processes, plural(processes, "es"));
    int result = print_ledger(recording);
    if (children_ns)
        screen_field(screen, "Children", "%s of CPU time is not covered; --children covers it",
                     amount_time((double)children_ns).text);
    size_t index;
    json_t *note;
    json_array_foreach (json_object_get(recording, "notes"), index, note)
        screen_field(screen, "Note", "%s", json_string_value(note) ?: "");
    return result;
}

static int print_service(const struct screen *screen, const json_t *service)
{
    uint64_t saved = reply_number(service, "windows_saved"),
             lost = reply_number(service, "windows_lost");
    putchar('\n');
    screen_field(screen, "Service", "%s (%s): %s", reply_text(service, "name"),
                 reply_text(service, "subject"),
                 reply_number(service, "targets") ? "sampling" : "waiting");
    if (*reply_text(service, "trouble"))
        screen_field(screen, "Warning", "%s", reply_text(service, "trouble"));
    screen_field(screen, "Saved", "%" PRIu64 " window%s; %" PRIu64 " lost", saved,
                 plural(saved, "s"), lost);
    const json_t *recordings = json_object_get(service, "recordings");
    int result = 0;
    for (size_t i = 0; i < json_array_size(recordings) && result == 0; i++)
        result = print_recording(screen, json_array_get(recordings, i));
    return result;
}

static int print_history(const struct screen *screen, const json_t *history)
{
    screen_field(screen, "History", "%s in %s",
                 amount_bytes((double)reply_number(history, "bytes")).text,
                 reply_text(history, "directory"));
    if (*reply_text(history, "refusal"))
        screen_field(screen, "Warning", "The last reload was refused: %s",
                     reply_text(history, "refusal"));
    const json_t *services = json_object_get(history, "services");
    int result = 0;
    for (size_t i = 0; i < json_array_size(services) && result == 0; i++)
        result = print_service(screen, json_array_get(services, i));
    return result;
}

static void print_cost(const struct screen *screen, const json_t *daemon)
{
    double cpu_ns = (double)reply_number(daemon, "cpu_ns");
    double uptime_ns = (double)reply_number(daemon, "uptime_ns");
    if (uptime_ns > 0)
        screen_field(screen, "Cost", "%s of CPU time in %s (%s of a core); %s resident, at most %s",
                     amount_time(cpu_ns).text, amount_time(uptime_ns).text,
                     amount_share(cpu_ns, uptime_ns).text,
                     amount_bytes((double)reply_number(daemon, "rss_bytes")).text,
                     amount_bytes((double)reply_number(daemon, "peak_rss_bytes")).text);
}

static int print(const json_t *reply)
{
    struct screen screen = screen_of(stdout);
    const json_t *daemon = json_object_get(reply, "daemon");
    const json_t *targets = json_object_get(reply, "targets");
    screen_field(&screen, "Daemon", "profd %s, pid %" PRIu64 ", on %s",
                 reply_text(daemon, "version"), reply_number(daemon, "pid"),
                 reply_text(daemon, "socket"));
    print_cost(&screen, daemon);
    const json_t *history = json_object_get(reply, "history");
    if (!json_array_size(targets) && !json_array_size(json_object_get(history, "services")))
        screen_field(&screen, "Targets", "none; `profd attach PID` attaches one");
    int result = history ? print_history(&screen, history) : 0;
    for (size_t i = 0; i < json_array_size(targets) && result == 0; i++) {
        const json_t *target = json_array_get(targets, i);
        const json_t *recording = json_object_get(target, "recording");
        putchar('\n');
        screen_field(&screen, "Target", "%s: %s", reply_label(target).text,
                     reply_text(target, "state"));
        if (json_is_object(recording))
            result = print_recording(&screen, recording);
        else
            screen_field(&screen, "Recording", "none; `profctl start` begins one");
    }
    return result;
}

static int run(void *settings, const struct operands *operands, struct error *error)
{
    (void)operands;
    return query_show("status", settings, print, error);
}

const struct command status_command = {
    .name = "status",
    .usage = "[OPTIONS]",
    .summary = "Show the targets, and how well their CPU time is covered",
    .examples = "profctl status\n"
                "profctl status --json --pid 1234\n",
    .options = query_groups,
    .settings_bytes = sizeof(struct query_settings),
    .run = run,
};
