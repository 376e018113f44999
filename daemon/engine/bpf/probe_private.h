/* What probe.c, which sets a probe up, shares with probe_drain.c, which reads from it. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "daemon/engine/bpf/probe.h"

struct probe {
    struct settings settings;
    struct bpf_object *object;
    ARRAY(struct bpf_link *) links;
    struct perf_buffer *clocks;
    struct ring_buffer *ring;
    int members, losses, counters; /* descriptors of the object's maps */
    const struct bpf_program *sampler;

    struct code_log log;
    uint64_t log_read_ns;  /* the log has every change from before then */
    uint32_t lost_samples; /* as many as the listener has been told of */

    /* During a drain. */
    const struct probe_listener *listener;
    size_t drained_bytes;
};

/* libbpf's callbacks; `context` is the probe. */
int probe_take_event(void *context, void *record, size_t bytes);
enum bpf_perf_event_ret probe_take_change(void *context, int cpu, struct perf_event_header *record);
