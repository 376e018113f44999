/* The SAMPLING options, as the command lines, the protocol and the daemon share them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SAMPLING_DEFAULT_HZ 250
#define SAMPLING_MAX_HZ 10000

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
};
