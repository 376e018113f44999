/* The threads view. */
#include "common/view/threads.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/view/amount.h"
#include "common/view/view.h"

static int compare_rows(const void *left, const void *right)
{
    const struct thread_total *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->thread > b->thread) - (a->thread < b->thread);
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
        json_report_row(report,
                        json_report_add_share(json, "total", profile, row->weight, totals->whole));
    }
}

static int print_threads(const struct screen *screen, const struct profile *profile,
                         const struct view_options *options)
{
    AUTO(thread_totals_deinit) struct thread_totals totals;
    if (thread_totals_init(&totals, profile) < 0)
        return -ENOMEM;
    screen_heading(screen, "%6s %9s %9s %9s %7s %7s  %s", "Total", "", "Kernel", "Unsampled", "PID",
                   "TID", "Thread");
    size_t shown = MIN(totals.rows.count, view_row_limit(options, screen));
    bool imported = profile->recording.imported;
    for (const struct thread_total *row = totals.rows.items; row < totals.rows.items + shown;
         row++) {
        const struct profile_thread *thread = &profile->threads.items[row->thread];
        int used = fprintf(screen->stream, "%6s %9s %9s %9s %7d %7d  ",
                           amount_share((double)row->weight, (double)totals.whole).text,
                           amount_weight(profile, (double)row->weight).text,
                           imported ? "-" : amount_time((double)thread->kernel_ns).text,
                           row->unsampled_ns ? amount_time((double)row->unsampled_ns).text : "-",
                           profile->processes.items[thread->process].pid, thread->tid);
        text_write_fitted(screen->stream, profile_text(profile, thread->name),
                          screen_room(screen, (size_t)used));
        fputc('\n', screen->stream);
    }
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
