#include "daemon/service/keeper.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/command.h"
#include "daemon/service/archive.h"
#include "daemon/service/kept.h"
#include "daemon/service/supervisor.h"

#define MAX_SLEEP_NS (2 * NS_PER_S) /* bounds the time until a step of the clock is noticed */
#define CLOCK_STEP_NS (200 * NS_PER_MS)

/* What other threads have asked of the keeper since its last round. */
struct orders {
    bool replan, exits, finish;
    struct keeper_plan plan;
    struct archive *archive; /* NULL to keep the present one */
};

struct keeper {
    struct keeper_options options;
    pthread_t thread;

    pthread_mutex_t desk; /* held only for moments */
    pthread_cond_t wake;
    struct orders orders;
    struct keeper_status status;
    const struct archive *newest_archive; /* in use, or ordered */

    pthread_mutex_t work; /* held for a round, so a window is either open or in its file */
    struct keeper_plan plan;
    struct archive *archive;
    ARRAY(struct kept) services;
    struct timespec units_changed;
    uint64_t close_unix_ns, clock_offset_ns;
};

static void close_window(struct keeper *keeper, struct kept *kept)
{
    AUTO(profile_deinit) struct profile profile;
    struct error error;
    int result = kept_read(kept, true, &profile, &error);
    if (result == -ENODATA)
        return;
    bool has_profile = result == 0;
    result = result ?: archive_save(keeper->archive, kept->plan.name, &profile, &error);
    if (has_profile)
        keeper->options.closed(keeper->options.context, kept->plan.name, &profile);
    kept->windows_saved += result == 0;
    kept->windows_lost += result < 0;
    if (result < 0 && strcmp(error.message, kept->save_failure.message) != 0)
        supervisor_warn("%s: %s; windows are lost until that is mended", kept->plan.name,
                        error.message);
    if (result == 0 && *kept->save_failure.message)
        command_say("%s: windows are being saved again", kept->plan.name);
    error_set(&kept->save_failure, 0, "%s", result < 0 ? error.message : "");
}

static void retire(struct keeper *keeper, struct kept *kept)
{
    kept_stop(kept);
    close_window(keeper, kept);
    kept_deinit(kept);
}

/* The config's own services come first. */
static bool clashes(const struct keeper_plan *plan, const struct service_plan *unit)
{
    ARRAY_EACH (other, &plan->services)
        if (!strcmp(other->name, unit->name))
            return true;
    return false;
}

static int add_units(const char *directory, struct keeper_plan *plan)
{
    DIR *folder = directory ? opendir(directory) : NULL;
    int result = 0;
    for (const struct dirent *entry; folder && !result && (entry = readdir(folder));) {
        struct service_plan unit;
        if (settings_plan_unit(entry->d_name, &unit) && !clashes(plan, &unit))
            result = ARRAY_PUSH(&plan->services, unit);
    }
    if (folder)
        closedir(folder);
    return result;
}

static bool units_have_changed(struct keeper *keeper)
{
    struct stat status = {0};
    if (keeper->options.unit_directory)
        stat(keeper->options.unit_directory, &status);
    bool changed = status.st_mtim.tv_sec != keeper->units_changed.tv_sec ||
                   status.st_mtim.tv_nsec != keeper->units_changed.tv_nsec;
    /* A second change within the file system's tick would leave the same time. */
    bool fresh = status.st_mtim.tv_sec + 1 >= time(NULL) && status.st_mtim.tv_sec <= time(NULL);
    keeper->units_changed = fresh ? (struct timespec){1} : status.st_mtim;
    return changed;
}

static void arrange_services(struct keeper *keeper)
{
    struct keeper_plan wanted = {0};
    if (ARRAY_COPY(&wanted.services, &keeper->plan.services) < 0 ||
        add_units(keeper->options.unit_directory, &wanted) < 0 ||
        ARRAY_RESERVE(&keeper->services, wanted.services.count) < 0) {
        supervisor_warn("the services stay as they were, for lack of memory");
        ARRAY_FREE(&wanted.services);
        return;
    }
    size_t count = 0;
    ARRAY_EACH (kept, &keeper->services) {
        size_t before = wanted.services.count;
        ARRAY_KEEP(plan, &wanted.services, !settings_are_equal(plan, &kept->plan));
        if (wanted.services.count < before)
            keeper->services.items[count++] = *kept;
        else
            retire(keeper, kept);
    }
    ARRAY_EACH (plan, &wanted.services)
        keeper->services.items[count++] = (struct kept){*plan, keeper->options.profiler};
    keeper->services.count = count;
    ARRAY_FREE(&wanted.services);
}

/* Windows end at whole multiples of their length, and also when the clock is set. */
static bool is_time_to_close(struct keeper *keeper)
{
    uint64_t unix_ns = clock_read_ns(CLOCK_REALTIME), offset_ns = unix_ns - clock_now_ns();
    uint64_t window_ns = keeper->plan.history.window_ns;
    bool stepped = offset_ns - keeper->clock_offset_ns + CLOCK_STEP_NS > 2 * CLOCK_STEP_NS;
    bool due = stepped || unix_ns >= keeper->close_unix_ns;
    keeper->clock_offset_ns = offset_ns;
    keeper->close_unix_ns = (unix_ns / window_ns + 1) * window_ns;
    return due;
}

static void do_round(struct keeper *keeper, struct orders *orders)
{
    if (orders->replan) {
        ARRAY_FREE(&keeper->plan.services);
        keeper->plan = orders->plan;
    }
    if (orders->archive) {
        archive_close(keeper->archive);
        keeper->archive = orders->archive;
    }
    if (!keeper->archive || orders->finish)
        return;
    if (units_have_changed(keeper) || orders->replan)
        arrange_services(keeper);
    bool closes = is_time_to_close(keeper), saved = closes || orders->replan;
    ARRAY_EACH (kept, &keeper->services) {
        if (closes || (orders->exits && kept_notice_exits(kept))) {
            close_window(keeper, kept);
            saved = true;
        }
    }
    struct error error;
    if (saved && archive_prune(keeper->archive, &keeper->plan.history, &error) < 0)
        supervisor_warn("%s", error.message);
    ARRAY_EACH (kept, &keeper->services)
        kept_look(kept);
}

/* With the desk's lock. */
static void publish(struct keeper *keeper)
{
    struct keeper_status *status = &keeper->status;
    if (!keeper->archive || keeper->orders.replan ||
        ARRAY_RESERVE(&status->services, keeper->services.count) < 0)
        return;
    status->services.count = 0;
    ARRAY_EACH (kept, &keeper->services)
        status->services.items[status->services.count++] = kept_status(kept);
    status->history_bytes = archive_bytes(keeper->archive);
}

/* With the desk's lock. */
static struct orders await_orders(struct keeper *keeper)
{
    uint64_t unix_ns = clock_read_ns(CLOCK_REALTIME);
    uint64_t rest_ns =
        keeper->archive ? keeper->close_unix_ns - MIN(unix_ns, keeper->close_unix_ns) : UINT64_MAX;
    uint64_t wake_ns = clock_now_ns() + MIN(rest_ns, MAX_SLEEP_NS);
    ARRAY_EACH (kept, &keeper->services)
        wake_ns = MIN(wake_ns, kept->next_look_ns);
    struct timespec deadline = clock_timespec(wake_ns);
    if (!keeper->orders.replan && !keeper->orders.exits && !keeper->orders.finish)
        pthread_cond_clockwait(&keeper->wake, &keeper->desk, CLOCK_MONOTONIC, &deadline);
    struct orders orders = keeper->orders;
    keeper->orders = (struct orders){0};
    return orders;
}

static void *run(void *argument)
{
    struct keeper *keeper = argument;
    pthread_setname_np(pthread_self(), "profd-keeper");
    for (struct orders orders = {0}; !orders.finish;) {
        pthread_mutex_lock(&keeper->desk);
        publish(keeper);
        orders = await_orders(keeper);
        pthread_mutex_unlock(&keeper->desk);
        pthread_mutex_lock(&keeper->work);
        do_round(keeper, &orders);
        pthread_mutex_unlock(&keeper->work);
    }
    ARRAY_EACH (kept, &keeper->services)
        retire(keeper, kept);
    return NULL;
}

int keeper_create(const struct keeper_options *options, struct keeper **result, struct error *error)
{
    AUTO_FREE struct keeper *keeper = malloc(sizeof *keeper);
    if (keeper)
        *keeper =
            (struct keeper){*options, .desk = PTHREAD_MUTEX_INITIALIZER,
                            .wake = PTHREAD_COND_INITIALIZER, .work = PTHREAD_MUTEX_INITIALIZER};
    int failure = keeper ? -pthread_create(&keeper->thread, NULL, run, keeper) : -ENOMEM;
    if (failure < 0)
        return error_system(error, failure, "cannot start the keeper");
    *result = TAKE(keeper);
    return 0;
}

static void raise_flag(struct keeper *keeper, bool *flag)
{
    pthread_mutex_lock(&keeper->desk);
    *flag = true;
    pthread_cond_signal(&keeper->wake);
    pthread_mutex_unlock(&keeper->desk);
}

void keeper_destroy(struct keeper *keeper)
{
    if (!keeper)
        return;
    raise_flag(keeper, &keeper->orders.finish);
    pthread_join(keeper->thread, NULL);
    archive_close(keeper->archive);
    ARRAY_FREE(&keeper->plan.services);
    ARRAY_FREE(&keeper->services);
    keeper_status_deinit(&keeper->status);
    free(keeper);
}

/* So that a new service can be asked for before its first round is over. With the desk's lock. */
static void announce(struct keeper_status *status, const struct service_plan *plan)
{
    ARRAY_EACH (known, &status->services)
        if (!strcmp(known->name, plan->name))
            return;
    (void)ARRAY_PUSH(&status->services, kept_status(&(struct kept){*plan}));
}

int keeper_follow(struct keeper *keeper, struct keeper_plan *plan, struct error *error)
{
    const char *directory = plan->history.directory;
    struct archive *archive = NULL;
    if (!keeper->newest_archive || !archive_is_at(keeper->newest_archive, directory)) {
        int result = archive_open(directory, &archive, error);
        if (result < 0)
            return result;
        keeper->newest_archive = archive;
    }
    pthread_mutex_lock(&keeper->desk);
    struct orders *orders = &keeper->orders;
    if (archive) {
        archive_close(orders->archive);
        orders->archive = archive;
    }
    ARRAY_FREE(&orders->plan.services);
    orders->plan = *plan;
    orders->replan = true;
    ARRAY_EACH (service, &plan->services)
        announce(&keeper->status, service);
    memcpy(keeper->status.directory, directory, sizeof keeper->status.directory);
    keeper->status.refusal.message[0] = '\0';
    pthread_cond_signal(&keeper->wake);
    pthread_mutex_unlock(&keeper->desk);
    *plan = (struct keeper_plan){0};
    return 0;
}

void keeper_note_refusal(struct keeper *keeper, const struct error *refusal)
{
    pthread_mutex_lock(&keeper->desk);
    keeper->status.refusal = *refusal;
    pthread_mutex_unlock(&keeper->desk);
}

void keeper_notice_exits(struct keeper *keeper)
{
    raise_flag(keeper, &keeper->orders.exits);
}

int keeper_status(struct keeper *keeper, struct keeper_status *status)
{
    pthread_mutex_lock(&keeper->desk);
    *status = keeper->status;
    status->services = (__typeof__(status->services)){0};
    int result = ARRAY_COPY(&status->services, &keeper->status.services);
    pthread_mutex_unlock(&keeper->desk);
    return result;
}

void keeper_status_deinit(struct keeper_status *status)
{
    ARRAY_FREE(&status->services);
}

int keeper_open_windows(struct keeper *keeper, const char *service, open_windows *open,
                        struct error *error)
{
    pthread_mutex_lock(&keeper->work);
    int result = ARRAY_RESERVE(open, open->count + keeper->services.count) < 0
                     ? error_system(error, -ENOMEM, "cannot read the open windows")
                     : 0;
    ARRAY_EACH (kept, &keeper->services)
        if (!result && kept->instances.count && (!service || !strcmp(service, kept->plan.name)))
            result = kept_read(kept, false, &open->items[open->count++], error);
    pthread_mutex_unlock(&keeper->work);
    return result;
}

/* A scraper comes every few seconds, and a scan of a week's files would cost more than sampling. */
static int list_closed(struct keeper *keeper, const struct history_range *range,
                       struct error *error)
{
    pthread_mutex_lock(&keeper->work);
    int result = keeper->archive ? archive_list(keeper->archive, range->service,
                                                range->since_unix_ns, range->listed)
                                 : 0;
    pthread_mutex_unlock(&keeper->work);
    return result < 0 ? error_system(error, result, "cannot list the windows") : 0;
}

int keeper_read(struct keeper *keeper, const char *service, uint64_t since_unix_ns,
                uint64_t until_unix_ns, struct profile *profile, struct error *error)
{
    *profile = (struct profile){0};
    AUTO(keeper_status_deinit) struct keeper_status status;
    keeper_status(keeper, &status);
    bool known = false;
    ARRAY_EACH (each, &status.services)
        known |= service && !strcmp(service, each->name);
    AUTO(windows_deinit) struct windows closed = {0};
    struct history_range range = {
        status.directory, service, since_unix_ns, until_unix_ns, clock_read_ns(CLOCK_REALTIME),
        &closed};
    AUTO(open_windows_deinit) open_windows open = {0};
    int result = keeper_open_windows(keeper, service, &open, error)
                     ?: list_closed(keeper, &range, error) ?: history_read(&range, &open, profile, NULL, error);
    return result == -ENOENT && known ? -ENODATA : result;
}
