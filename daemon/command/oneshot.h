/* One recording in this very process, saved to a file: `profd attach -d` and `profd run`. */
#pragma once

#include "common/format/format.h"
#include "common/symbols/debug_dirs.h"
#include "daemon/profiler/profiler.h"

struct oneshot_settings {
    struct sampling_choices sampling;
    const char *output, *format, *metric;
    uint64_t memory_bytes;
    struct debug_dirs debug_dirs;
};

/* --output, --format and --metric, for a struct oneshot_settings. */
extern const struct option_spec oneshot_options[];

/* Start it zeroed. */
struct oneshot {
    const struct oneshot_settings *settings;
    struct scope scope; /* the caller may set it, and then gives no pid */
    struct hall *hall;  /* so may this: see struct attach_request */
    char subject[16];   /* for file names */
    const struct format *format;
    struct output_file file;
    struct profiler *profiler;
    uint32_t target;
};

/* Opens the output. With none given, that is a new file named after the program `subject`. */
int oneshot_open(struct oneshot *oneshot, const struct oneshot_settings *settings,
                 const char *subject, struct error *error);

/* Call host_prepare first. A process that the caller has `started` is counted from its birth, and
 * its children with it. */
int oneshot_start(struct oneshot *oneshot, pid_t pid, bool started, struct error *error);

/* Stops, saves, and prints the summary on stderr. If the file cannot be written that is a failure,
 * but the profile is kept in the temporary directory if possible. */
int oneshot_finish(struct oneshot *oneshot, struct error *error);

void oneshot_deinit(struct oneshot *oneshot);
