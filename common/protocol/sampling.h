/* The SAMPLING options, as the command lines, the protocol and the daemon share them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/options.h"

#define SAMPLING_DEFAULT_HZ 250
#define SAMPLING_MAX_HZ 10000
#define SAMPLING_DEFAULT_HEAP_BYTES (512 << 10)

enum sampling_engine {
    ENGINE_AUTO,
    ENGINE_SIGNAL,
    ENGINE_BPF
};
enum sampling_signal {
    SIGNAL_AUTO,
    SIGNAL_PROF,
    SIGNAL_URG
};

struct sampling {
    enum sampling_engine engine;
    enum sampling_signal signal;
    uint32_t rate_hz;
    bool children;
    bool kernel;                  /* join kernel frames to the stacks */
    uint32_t heap_interval_bytes; /* mean between sampled allocations; 0 for no heap hooks */
    bool wall;                    /* record time off the CPU too */
};

/* What a user asked for; zero where the defaults are to hold. */
struct sampling_choices {
    const char *engine, *signal, *mode; /* static names, as the option table stores them */
    uint32_t rate_hz;
    bool children, no_children, kernel;
    const char *title;
    uint32_t heap_interval_bytes;
    bool no_heap;
};

#define SAMPLING_DEFAULTS ((struct sampling){.rate_hz = SAMPLING_DEFAULT_HZ})
#define SAMPLING_MAX_TITLE_BYTES 255

/* The option table for a struct sampling_choices, and those of its parsers that requests share. */
extern const struct option_spec sampling_options[];
option_parser sampling_parse_heap, sampling_parse_engine, sampling_parse_signal,
    sampling_parse_mode, sampling_parse_rate, sampling_parse_title;

struct sampling sampling_resolve(struct sampling defaults, const struct sampling_choices *choices);
