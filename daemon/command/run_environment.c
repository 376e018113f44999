#include "daemon/command/run_environment.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "common/base/cleanup.h"
#include "daemon/target/seccomp.h"

#define ITT_VARIABLE "INTEL_LIBITTNOTIFY64"
#define ITT_COLLECTOR "libprofd-itt.so"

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

/* The command inherits them. */
static bool filters_allow_markers(void)
{
    AUTO_CLOSE int self = procfs_open(getpid());
    struct procfs_status status;
    return procfs_status(self, &status) == 0 &&
           seccomp_allows(seccomp_try_markers(&status, getpid()));
}

struct hall *run_environment_prepare(void)
{
    struct hall *hall = NULL;
    offer_collector();
    unsetenv(PROFD_ABI_VARIABLE); /* that of an outer `profd run` */
    if (!filters_allow_markers() || hall_create(&hall) < 0)
        return NULL;
    char offer[sizeof hall->offer];
    snprintf(offer, sizeof offer, "%s,%s", hall->offer.path, hall->offer.link);
    setenv(PROFD_ABI_VARIABLE, offer, true);
    return hall;
}
