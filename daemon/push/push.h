/* Pushes each closed window to Grafana Pyroscope, as the [push] section says. */
#pragma once

#include "daemon/push/sender.h"
#include "daemon/service/consumer.h"

extern const struct consumer push_consumer;

struct push_health {
    struct sender_health sender;
    uint64_t stripped_samples;
};

/* On the event loop's thread. `self` is the consumer's. */
struct push_health push_health(void *self);
