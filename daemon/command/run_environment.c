#include "daemon/command/run_environment.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "daemon/markers/filters.h"
#include "daemon/target/seccomp.h"

#define ITT_VARIABLE "INTEL_LIBITTNOTIFY64"
#define ITT_COLLECTOR "libprofd-itt.so"

#define FIRST_SEATS 64 /* most commands take none, and are not to start later for it */

static void offer_collector(void)
{
    /* From profd's own folder: as built, and as installed. */
    static const char *const places[] = {".", "../lib/profd"};
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    const char *folder = program ? dirname(program) : NULL;
    for (size_t i = 0; folder && i < LENGTH(places); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s/" ITT_COLLECTOR, folder, places[i]);
        AUTO_FREE char *collector = realpath(path, NULL);
        if (collector)
            setenv(ITT_VARIABLE, collector, false);
    }
}

/* The command inherits them. Their number, or -1 if they forbid the calls of profd.h. */
static int count_safe_filters(void)
{
    AUTO_CLOSE int self = procfs_open(getpid());
    struct procfs_status status;
    return procfs_status(self, &status) == 0 &&
                   seccomp_allows(seccomp_try(CALLS_OF_MARKERS, &status, getpid()))
               ? filters_count(&status)
               : -1;
}

struct hall *run_environment_prepare(void)
{
    struct hall *hall = NULL;
    offer_collector();
    unsetenv(PROFD_ABI_VARIABLE); /* that of an outer `profd run` */
    int filters = count_safe_filters();
    struct stat space;
    if (filters < 0 || stat("/proc/self/ns/pid", &space) < 0 ||
        hall_create(FIRST_SEATS, PROFD_ABI_SEATS, &hall) < 0)
        return NULL;
    char offer[2 * sizeof hall->offer];
    snprintf(offer, sizeof offer, "%d:%lu,%s,%s", filters, space.st_ino, hall->offer.path,
             hall->offer.link);
    setenv(PROFD_ABI_VARIABLE, offer, true);
    return hall;
}
