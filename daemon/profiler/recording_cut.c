/* Takes every part of a running recording from one window into the next. */
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/markers/markers.h"
#include "daemon/profiler/recording.h"

/* The two clocks run at one rate. If they differ by more, the system's was set, or it slept. */
#define CLOCK_STEP_NS (100 * NS_PER_MS)

static void describe_next(struct cut *cut, struct recording *recording)
{
    const struct profile_recording *old = &cut->old_store.profile.recording;
    recording->start_ns = recording->intake.start_ns += cut->elapsed_ns;
    uint64_t seamless_ns = old->start_unix_ns + cut->elapsed_ns;
    uint64_t read_ns = clock_read_ns(CLOCK_REALTIME) - (clock_now_ns() - recording->start_ns);
    bool stepped = MAX(seamless_ns, read_ns) - MIN(seamless_ns, read_ns) > CLOCK_STEP_NS;
    cut->store->profile.recording = (struct profile_recording){
        .uid = cut_string(cut, old->uid),
        .title = cut_string(cut, old->title),
        .host = cut_string(cut, old->host),
        .start_unix_ns = stepped ? read_ns : seamless_ns,
        .period_ns = old->period_ns,
        .running = true,
        .mode = old->mode,
        .heap_interval_bytes = old->heap_interval_bytes,
    };
}

static void cut_roster(struct cut *cut, struct roster *roster)
{
    roster->outside_base_ns += roster->outside_ns;
    roster->outside_ns = 0;
    ARRAY_EACH (each, &roster->processes) {
        struct process *process = *each;
        process->record = cut_record(cut, process->record);
        process->usual_gap_ns += (int64_t)process->sampled_ns;
        process->sampled_ns = 0;
        ARRAY_EACH (thread, &process->threads) {
            (*thread)->account = cut_account(cut, (*thread)->account);
            (*thread)->memo.entries.count = 0;
        }
    }
}

/* Where a window's samples exceed its CPU time, they stand for time of the next. No thread can be
 * ahead by more than a period. */
static void carry_credit(struct cut *cut, const struct profile *window)
{
    uint64_t told_ns = cut->old_books.credit_ns + profile_weight(window);
    cut->books->credit_ns = MIN(told_ns - MIN(told_ns, books_kernel_ns(&cut->old_books)),
                                (cut->old_books.accounts.count + 1) * window->recording.period_ns);
}

int recording_cut(struct recording *recording, const struct profile *window)
{
    AUTO(cut_deinit) struct cut cut;
    int result = cut_init(&cut, &recording->store, &recording->books);
    if (result < 0)
        return result;
    describe_next(&cut, recording);
    if (cut.old_books.processes.count)
        cut_record(&cut, 0); /* the target stays first */
    cut_roster(&cut, &recording->roster);
    if (recording->engine->operations->cut)
        recording->engine->operations->cut(recording->engine, &cut);
    markers_cut(recording->markers, &cut);
    if (recording->watcher)
        watcher_cut(recording->watcher, &cut);
    memory_gauge_cut(&recording->gauge, &cut);
    heap_cut(recording->heap, &cut);
    carry_credit(&cut, window);
    return 0;
}
