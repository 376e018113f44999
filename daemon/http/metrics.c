#include "daemon/http/metrics.h"

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/version.h"
#include "daemon/service/keeper.h"
#include "daemon/target/procfs.h"

static const int statuses[] = {METRICS_STATUSES};

struct page {
    FILE *out;
    const char *name; /* of the family that is being written */
};

void metrics_count_reply(struct loop_figures *figures, int status)
{
    for (size_t i = 0; i < LENGTH(statuses); i++)
        figures->replies[i] += statuses[i] == status;
}

static void family(struct page *page, const char *name, const char *help)
{
    page->name = name;
    fprintf(page->out, "# HELP %1$s %2$s.\n# TYPE %1$s %3$s\n", name, help,
            strcmp(strrchr(name, '_'), "_total") == 0 ? "counter" : "gauge");
}

static void single(struct page *page, const char *name, const char *help, double value)
{
    family(page, name, help);
    fprintf(page->out, "%s %.15g\n", name, value);
}

/* No label here, a service's name included, has a character that needs escaping. */
static void labelled(struct page *page, const char *key, const char *text, double value)
{
    fprintf(page->out, "%s{%s=\"%s\"} %.15g\n", page->name, key, text, value);
}

static double seconds(uint64_t ns)
{
    return (double)ns / NS_PER_S;
}

static void write_process(struct page *page, const struct loop_figures *figures)
{
    AUTO_CLOSE int self = procfs_open(getpid());
    family(page, "profd_build_info", "The version of profd");
    labelled(page, "version", PROFD_VERSION, 1);
    single(page, "process_start_time_seconds", "When the daemon began, in Unix time",
           seconds(figures->start_unix_ns));
    single(page, "process_cpu_seconds_total", "CPU time of the daemon",
           seconds(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID)));
    single(page, "process_resident_memory_bytes", "Resident memory of the daemon",
           (double)procfs_rss_bytes(self));
    family(page, "profd_http_replies_total", "Replies to well-formed requests");
    for (size_t i = 0; i < LENGTH(statuses); i++) {
        char code[8];
        snprintf(code, sizeof code, "%d", statuses[i]);
        labelled(page, "code", code, (double)figures->replies[i]);
    }
    single(page, "profd_http_pending_requests", "Other requests that await their reply",
           (double)figures->pending);
}

static void write_targets(struct page *page, const struct profiler_listing *listing)
{
    family(page, "profd_targets", "Targets that the daemon knows");
    for (enum target_state state = 0; state <= TARGET_EXITED; state++) {
        size_t count = 0;
        ARRAY_EACH (target, &listing->targets)
            count += target->state == state;
        labelled(page, "state", target_state_name(state), (double)count);
    }
}

static void write_services(struct page *page, const struct keeper_status *status)
{
    single(page, "profd_history_bytes", "Size of the history", (double)status->history_bytes);
    family(page, "profd_service_targets", "Targets of a service that are being sampled");
    ARRAY_EACH (service, &status->services)
        labelled(page, "service", service->name, service->targets);
    family(page, "profd_service_trouble", "1 while profctl status reports trouble with a service");
    ARRAY_EACH (service, &status->services)
        labelled(page, "service", service->name, *service->trouble.message != 0);
    family(page, "profd_windows_saved_total", "Windows written to the history");
    ARRAY_EACH (service, &status->services)
        labelled(page, "service", service->name, (double)service->windows_saved);
    family(page, "profd_windows_lost_total", "Windows that could not be written to the history");
    ARRAY_EACH (service, &status->services)
        labelled(page, "service", service->name, (double)service->windows_lost);
}

static void write_ledgers(struct page *page, const struct keeper_status *status,
                          struct tallies *tallies)
{
    static const char *const stacks[] = {"whole", "truncated", "none"};
    struct tally tally;
    family(page, "profd_samples_total", "Stacks taken, in closed windows");
    ARRAY_EACH (service, &status->services) {
        tallies_get(tallies, service->name, false, &tally);
        labelled(page, "service", service->name, (double)tally.sample_count);
    }
    family(page, "profd_profiled_cpu_seconds_total",
           "CPU time in closed windows, by the stack that profd has for it");
    ARRAY_EACH (service, &status->services) {
        tallies_get(tallies, service->name, false, &tally);
        uint64_t times_ns[] = {tally.whole_ns, tally.truncated_ns, tally.unsampled_ns};
        for (size_t i = 0; i < LENGTH(stacks); i++)
            fprintf(page->out, "%s{service=\"%s\",stack=\"%s\"} %.15g\n", page->name, service->name,
                    stacks[i], seconds(times_ns[i]));
    }
}

static void write_push(struct page *page, const struct push_health *push)
{
    static const char *const reasons[SENDER_LOSS_COUNT] = {
        [SENDER_REJECTED] = "rejected",     [SENDER_EXPIRED] = "expired",
        [SENDER_SPOOL_FULL] = "spool_full", [SENDER_DAMAGED] = "damaged",
        [SENDER_NO_MEMORY] = "no_memory",
    };
    const struct sender_health *sender = &push->sender;
    single(page, "profd_push_sent_total", "Profiles that the server took", (double)sender->sent);
    single(page, "profd_push_failures_total", "Attempts that failed, with the profile kept",
           (double)sender->failed_attempts);
    family(page, "profd_push_dropped_total", "Profiles that will never arrive");
    for (size_t i = 0; i < SENDER_LOSS_COUNT; i++)
        labelled(page, "reason", reasons[i], (double)sender->lost[i]);
    single(page, "profd_push_spool_profiles", "Profiles that wait", (double)sender->waiting);
    single(page, "profd_push_spool_bytes", "Their size", (double)sender->waiting_bytes);
    single(page, "profd_push_last_success_timestamp_seconds",
           "When the server last took a profile, or 0", seconds(sender->last_sent_unix_ns));
    single(page, "profd_push_stripped_stacks_total",
           "Stacks sent without their labels, which would have made too many series",
           (double)push->stripped_samples);
}

int metrics_write(FILE *out, const struct consumer_host *host, struct tallies *tallies,
                  const struct loop_figures *figures, struct error *error)
{
    AUTO(keeper_status_deinit) struct keeper_status status = {0};
    AUTO(profiler_listing_deinit) struct profiler_listing listing = {0};
    int result =
        keeper_status(host->keeper, &status) ?: profiler_list(host->profiler, &listing, error);
    struct page page = {out};
    write_process(&page, figures);
    write_targets(&page, &listing);
    write_services(&page, &status);
    write_ledgers(&page, &status, tallies);
    if (figures->pushing)
        write_push(&page, &figures->push);
    return result;
}
