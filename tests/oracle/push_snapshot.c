/* Usage: push_snapshot CONFIG SNAPSHOT...
 * Hands each snapshot to the daemon's pusher as a closed window of the service "web", waits until
 * the spool is empty, and prints the CPU time that the handing over took, in nanoseconds. */
#include <inttypes.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/format/import.h"
#include "daemon/push/push.h"

static int push_file(void *push, const char *path, uint64_t *cpu_ns, struct error *error)
{
    AUTO(profile_deinit) struct profile profile = {0};
    int result = import_file(&profile, path, (struct import_options){0}, error, error);
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    if (result == 0)
        push_consumer.window(push, "web", &profile);
    *cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    return result;
}

int main(int argc, char **argv)
{
    const struct config_section *sections[] = {&push_section, NULL};
    AUTO(config_deinit) struct config config = {0};
    struct error error = {"give a config with [push], and snapshots"};
    void *push = NULL;
    uint64_t cpu_ns = 0;
    bool failed =
        argc < 3 || config_load(&config, sections, argv[1], &error) < 0 ||
        push_consumer.configure(&push, NULL, config_find(&config, &push_section), &error) < 0 ||
        !push;
    for (int i = 2; i < argc && !failed; i++)
        failed = push_file(push, argv[i], &cpu_ns, &error) < 0;
    while (!failed && push_health(push).sender.waiting)
        usleep(10000);
    if (push)
        push_consumer.destroy(push);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        printf("%" PRIu64 "\n", cpu_ns);
    return failed;
}
