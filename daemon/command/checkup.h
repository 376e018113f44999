/* The checks of `profd doctor`. Each prints its findings as it goes. */
#pragma once

#include <sys/types.h>

#include "common/view/screen.h"

enum finding {
    FINDING_OK,
    FINDING_LIMITED, /* profiling works, but not everywhere or not in full */
    FINDING_FAILED,
};

struct checkup {
    struct screen screen;
    unsigned failures;
};

/* `remedy` may be NULL. */
void checkup_report(struct checkup *checkup, const char *subject, enum finding finding,
                    const char *remedy, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Call it before there are threads: it forks. */
void checkup_machine(struct checkup *checkup);

/* Stops nothing in the process, and places nothing in it. Call host_prepare first. */
void checkup_process(struct checkup *checkup, pid_t pid);
