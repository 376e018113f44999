/* Merges the ring's events with the perf buffers' changes of code. */
#include <errno.h>
#include <linux/perf_event.h>

#include "common/base/clock.h"
#include "daemon/engine/bpf/probe_private.h"

/* A record that is still being written holds back those behind it, perhaps a process's birth. So
 * the newest changes wait for an event that is later than they are, or for the next drain. */
#define WRITE_LAG_NS (5 * NS_PER_MS)

enum bpf_perf_event_ret probe_take_change(void *context, int cpu, struct perf_event_header *record)
{
    (void)cpu;
    code_log_add(&((struct probe *)context)->log, record, record->size);
    return LIBBPF_PERF_EVENT_CONT;
}

static void tell_changes(struct probe *probe, uint64_t until_ns)
{
    if (until_ns >= probe->log_read_ns) {
        probe->log_read_ns = clock_now_ns();
        perf_buffer__consume(probe->clocks);
    }
    for (const struct code_change *change; (change = code_log_take(&probe->log, until_ns));)
        probe->listener->change(probe->listener->context, change);
}

static void tell_losses(struct probe *probe, uint32_t lost_samples)
{
    if ((int32_t)(lost_samples - probe->lost_samples) <= 0)
        return;
    probe->lost_samples = lost_samples;
    /* Each key is deleted only after it has led to the next, so this is one pass over the map. */
    struct thread_id thread, next;
    for (bool more = bpf_map_get_next_key(probe->losses, NULL, &next) == 0; more;) {
        thread = next;
        more = bpf_map_get_next_key(probe->losses, &thread, &next) == 0;
        uint32_t count;
        if (bpf_map_lookup_and_delete_elem(probe->losses, &thread, &count) == 0)
            probe->listener->samples_lost(probe->listener->context, thread, count);
    }
}

int probe_take_event(void *context, void *record, size_t bytes)
{
    struct probe *probe = context;
    const struct event *event = record;
    tell_changes(probe, event->time_ns);
    tell_losses(probe, event->lost_samples);
    probe->listener->event(probe->listener->context, event);
    probe->drained_bytes += bytes;
    /* The kernel may be writing as fast as this reads. */
    return probe->drained_bytes < probe->settings.ring_bytes ? 0 : -EAGAIN;
}

struct probe_report probe_drain(struct probe *probe, const struct probe_listener *listener)
{
    struct probe_report report = {0};
    probe->listener = listener;
    probe->drained_bytes = 0;
    bpf_map_lookup_elem(probe->counters, &(uint32_t){0}, &report.counters);
    uint64_t start_ns = clock_now_ns();
    perf_buffer__consume(probe->clocks);
    probe->log_read_ns = start_ns;
    if (ring_buffer__consume(probe->ring) >= 0) {
        tell_changes(probe, start_ns - WRITE_LAG_NS);
        tell_losses(probe, report.counters.lost_samples);
    }
    report.fill = (double)probe->drained_bytes / probe->settings.ring_bytes;
    report.changes_lost = probe->log.incomplete;
    probe->log.incomplete = false;
    return report;
}
