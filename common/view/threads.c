/* The threads view. */
#include "common/view/threads.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/view/amount.h"
#include "common/view/view.h"

#define ID_COLUMNS 8
#define STATE_COLUMNS 9

static int compare_rows(const void *left, const void *right)
{
    const struct thread_total *a = left, *b = right;
    /* By wall time, all that lived throughout weigh alike. */
    return ORDER(b->state_ns[STATE_RUNNING], a->state_ns[STATE_RUNNING])
               ?: ORDER(b->weight, a->weight) ?: ORDER(a->thread, b->thread);
}

static void add_states(struct thread_totals *totals, const struct profile *profile)
{
    ARRAY_EACH (portion, &profile->portions)
        if (portion->state != STATE_RUNNING)
            totals->rows.items[profile->nodes.items[portion->node].thread]
                .state_ns[portion->state] += portion->time_ns;
    ARRAY_EACH (row, &totals->rows) {
        uint64_t off_ns = row->state_ns[STATE_RUNNABLE] + row->state_ns[STATE_BLOCKED] +
                          row->state_ns[STATE_UNKNOWN];
        row->state_ns[STATE_RUNNING] =
            row->weight - (profile->recording.reweighed ? MIN(off_ns, row->weight) : 0);
        for (int state = 0; state < STATE_COUNT; state++)
            totals->state_ns[state] += row->state_ns[state];
    }
}

int thread_totals_init(struct thread_totals *totals, const struct profile *profile)
{
    *totals = (struct thread_totals){0};
    struct thread_total *rows = calloc(profile->threads.count + 1, sizeof *rows);
    if (!rows)
        return -ENOMEM;
    totals->rows.items = rows;
    totals->rows.count = totals->rows.capacity = profile->threads.count;
    for (uint32_t i = 0; i < profile->threads.count; i++)
        rows[i].thread = i;
    ARRAY_EACH (node, &profile->nodes) {
        rows[node->thread].weight += node->self_ns;
        totals->whole += node->self_ns;
    }
    ARRAY_EACH (loss, &profile->losses)
        if (loss->kind == LOSS_UNSAMPLED)
            rows[loss->thread].unsampled_ns += loss->time_ns;
    add_states(totals, profile);
    qsort(rows, totals->rows.count, sizeof *rows, compare_rows);
    return 0;
}

void thread_totals_deinit(struct thread_totals *totals)
{
    ARRAY_FREE(&totals->rows);
}

void thread_totals_write_json(struct json_report *report, const struct profile *profile,
                              const struct thread_totals *totals, size_t limit)
{
    json_report_list(report, "threads");
    for (size_t i = 0; i < MIN(limit, totals->rows.count); i++) {
        const struct thread_total *row = &totals->rows.items[i];
        const struct profile_thread *thread = &profile->threads.items[row->thread];
        const struct profile_process *process = &profile->processes.items[thread->process];
        json_t *json = json_pack(
            "{ss si ss si sI sI}", "name", profile_text(profile, thread->name), "tid", thread->tid,
            "process", profile_text(profile, process->name), "pid", process->pid, "kernel_ns",
            (json_int_t)thread->kernel_ns, "unsampled_ns", (json_int_t)row->unsampled_ns);
        json = json_join(json, json_pack("{sb ss sI sI}", "main", thread->main, "role",
                                         profile_text(profile, process->role), "start_ns",
                                         (json_int_t)thread->start_ns, "exit_ns",
                                         (json_int_t)thread->exit_ns));
        if (thread_totals_have_states(profile))
            json =
                json_join(json, json_pack("{sI sI sI sI}", "running_ns",
                                          (json_int_t)row->state_ns[STATE_RUNNING], "runnable_ns",
                                          (json_int_t)row->state_ns[STATE_RUNNABLE], "blocked_ns",
                                          (json_int_t)row->state_ns[STATE_BLOCKED], "unknown_ns",
                                          (json_int_t)row->state_ns[STATE_UNKNOWN]));
        json_report_row(report,
                        json_report_add_share(json, "total", profile, row->weight, totals->whole));
    }
}

/* The columns that there is cause and room for. */
struct layout {
    int states; /* how many of them */
    bool total, ledger, pid, tid;
};

static struct layout choose_layout(const struct screen *screen, const struct profile *profile,
                                   const struct thread_totals *totals)
{
    if (!thread_totals_have_states(profile)) {
        bool wide = screen->columns >= SCREEN_WIDE_COLUMNS;
        return (struct layout){.total = true, .ledger = wide, .pid = wide, .tid = true};
    }
    bool unknown = totals->state_ns[STATE_UNKNOWN];
    size_t wide_columns = SCREEN_WIDE_COLUMNS + (unknown ? STATE_COLUMNS : 0);
    bool wide = screen->columns >= wide_columns;
    return (struct layout){unknown ? STATE_COUNT : STATE_UNKNOWN, .total = wide,
                           .pid = screen->columns >= wide_columns + ID_COLUMNS, .tid = wide};
}

static int print_states(FILE *stream, const struct thread_total *row, int count)
{
    double all = 0;
    int used = 0;
    for (int state = 0; state < STATE_COUNT; state++)
        all += (double)row->state_ns[state];
    for (int state = 0; state < count; state++)
        used += fprintf(stream, "%8s ", amount_share((double)row->state_ns[state], all).text);
    return used;
}

/* When it began and ended, where that was during the recording. */
static void print_life(const struct screen *screen, const struct profile *profile,
                       const struct profile_thread *thread, size_t room)
{
    enum clock_form form = amount_clock_form(profile->recording.duration_ns);
    char text[128];
    int length =
        snprintf(text, sizeof text, "  %s%s%s%s%s", thread->start_ns ? "from " : "",
                 thread->start_ns ? amount_clock(profile, thread->start_ns, form).text : "",
                 thread->start_ns && thread->exit_ns ? " " : "", thread->exit_ns ? "until " : "",
                 thread->exit_ns ? amount_clock(profile, thread->exit_ns, form).text : "");
    if (!(thread->start_ns || thread->exit_ns) || (size_t)length > room)
        return;
    screen_style(screen, STYLE_DIM);
    fputs(text, screen->stream);
    screen_style(screen, STYLE_PLAIN);
}

static void print_row(const struct screen *screen, const struct profile *profile,
                      const struct thread_total *row, uint64_t whole, struct layout layout)
{
    const struct profile_thread *thread = &profile->threads.items[row->thread];
    FILE *stream = screen->stream;
    int used = 0;
    if (layout.total)
        used += fprintf(stream, "%6s %9s ", amount_share((double)row->weight, (double)whole).text,
                        amount_weight(profile, (double)row->weight).text);
    used += print_states(stream, row, layout.states);
    if (layout.ledger)
        used +=
            fprintf(stream, "%9s %9s ",
                    profile->recording.imported ? "-" : amount_time((double)thread->kernel_ns).text,
                    row->unsampled_ns ? amount_time((double)row->unsampled_ns).text : "-");
    if (layout.pid)
        used += fprintf(stream, "%7d ", profile->processes.items[thread->process].pid);
    if (layout.tid)
        used += fprintf(stream, "%7d ", thread->tid);
    size_t room = screen_room(screen, (size_t)used + 1);
    fputc(' ', stream);
    room -= text_write_fitted(stream, profile_text(profile, thread->name), room);
    print_life(screen, profile, thread, room);
    fputc('\n', stream);
}

static int print_threads(const struct screen *screen, const struct profile *profile,
                         const struct view_options *options)
{
    AUTO(thread_totals_deinit) struct thread_totals totals;
    if (thread_totals_init(&totals, profile) < 0)
        return -ENOMEM;
    struct layout layout = choose_layout(screen, profile, &totals);
    screen_heading(screen, "%s%.*s%s%s%s Thread", layout.total ? " Total           " : "",
                   layout.states * STATE_COLUMNS, " Running Runnable  Blocked  Unknown ",
                   layout.ledger ? "   Kernel Unsampled " : "", layout.pid ? "    PID " : "",
                   layout.tid ? "    TID " : "");
    size_t shown = MIN(totals.rows.count, view_row_limit(options, screen));
    for (size_t i = 0; i < shown; i++)
        print_row(screen, profile, &totals.rows.items[i], totals.whole, layout);
    view_print_rest(screen, shown, totals.rows.count);
    return 0;
}

static int threads_json(struct json_report *report, const struct profile *profile,
                        const struct view_options *options)
{
    AUTO(thread_totals_deinit) struct thread_totals totals;
    if (thread_totals_init(&totals, profile) < 0)
        return -ENOMEM;
    thread_totals_write_json(report, profile, &totals, view_row_limit(options, NULL));
    return 0;
}

const struct view threads_view = {"threads", .print = print_threads, .json = threads_json};
