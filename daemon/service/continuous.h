/* Continuous profiling: the config in force, the keeper, and the consumers. All on the event loop's
 * thread. */
#pragma once

#include "daemon/service/consumer.h"
#include "daemon/service/keeper.h"

struct continuous;

struct continuous_options {
    const char *config_path;
    const char *unit_directory; /* see struct keeper_options */
};

/* Reads the file as the daemon would, and starts nothing. Lists its services on `out`. */
int continuous_check(const char *config_path, FILE *out, struct error *error);

/* Fills in the host's keeper. Destroy the result also after a failure. */
int continuous_create(const struct continuous_options *options, struct consumer_host *host,
                      struct continuous **continuous, struct error *error);
/* The workers must have been destroyed. */
void continuous_destroy(struct continuous *continuous);

/* Reads the file again. If it is refused, that is logged, and nothing changes. */
void continuous_reload(struct continuous *continuous);

/* Every section that a file may have, NULL-terminated. */
struct known_sections {
    const struct config_section *items[16];
};
struct known_sections continuous_sections(void);
