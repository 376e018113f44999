#include "daemon/service/continuous.h"

#include <pthread.h>

#include "common/base/cleanup.h"
#include "common/base/command.h"
#include "common/base/text.h"
#include "daemon/service/settings.h"
#include "daemon/service/supervisor.h"

struct continuous {
    const char *config_path;
    struct config config;
    struct consumer_host host;
    pthread_mutex_t lock; /* around calls to consumers */
    void *states[LENGTH((struct known_sections){0}.items)];
};

/* A file, read and understood. */
struct candidate {
    struct config config;
    struct keeper_plan plan;
};

struct known_sections continuous_sections(void)
{
    struct known_sections known = {{&history_section, &service_section}};
    for (size_t i = 0; consumers[i]; i++)
        known.items[2 + i] = consumers[i]->section;
    return known;
}

static int candidate_load(struct candidate *candidate, const char *path, struct error *error)
{
    struct known_sections known = continuous_sections();
    return config_load(&candidate->config, known.items, path, error)
               ?: settings_plan(&candidate->config, &candidate->plan, error);
}

static void candidate_deinit(struct candidate *candidate)
{
    config_deinit(&candidate->config);
    ARRAY_FREE(&candidate->plan.services);
}

int continuous_check(const char *config_path, FILE *out, struct error *error)
{
    AUTO(candidate_deinit) struct candidate candidate = {0};
    int result = candidate_load(&candidate, config_path, error);
    if (result < 0)
        return result;
    ARRAY_EACH (service, &candidate.plan.services) {
        fprintf(out, "%s: ", service->name);
        text_write(out, settings_describe(service).message);
        fprintf(out, ", at %u Hz\n", service->sampling.rate_hz);
    }
    command_say("%s is valid%s", config_path,
                candidate.plan.services.count ? "" : ", and names no service");
    return 0;
}

static int configure(struct continuous *self, size_t index, const struct config *config,
                     struct error *error)
{
    const struct consumer *consumer = consumers[index];
    pthread_mutex_lock(&self->lock);
    int result = consumer->configure(&self->states[index], &self->host,
                                     config_find(config, consumer->section), error);
    pthread_mutex_unlock(&self->lock);
    ARRAY_EACH (block, &config->blocks)
        if (result < 0 && block->section == consumer->section)
            error_set(error, result, "%s:%u: %s", self->config_path, block->line, error->message);
    return result;
}

static int load(struct continuous *self, struct error *error)
{
    AUTO(candidate_deinit) struct candidate candidate = {0};
    int result = candidate_load(&candidate, self->config_path, error);
    size_t changed = 0;
    while (result == 0 && consumers[changed] &&
           (result = configure(self, changed, &candidate.config, error)) == 0)
        changed++;
    result = result ?: keeper_follow(self->host.keeper, &candidate.plan, error);
    if (result == 0) {
        struct config former = self->config;
        self->config = candidate.config;
        candidate.config = former;
        return 0;
    }
    for (struct error cause; changed--;)
        if (configure(self, changed, &self->config, &cause) < 0)
            supervisor_warn("cannot go back to the former settings: %s", cause.message);
    return result;
}

static void hand_out(void *context, const char *service, const struct profile *profile)
{
    struct continuous *self = context;
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; consumers[i]; i++)
        if (self->states[i] && consumers[i]->window)
            consumers[i]->window(self->states[i], service, profile);
    pthread_mutex_unlock(&self->lock);
}

int continuous_create(const struct continuous_options *options, struct consumer_host *host,
                      struct continuous **continuous, struct error *error)
{
    struct continuous *self = *continuous = malloc(sizeof *self);
    if (!self)
        return error_system(error, -ENOMEM, "cannot read %s", options->config_path);
    *self = (struct continuous){options->config_path, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct keeper_options keeper = {host->profiler, options->unit_directory, hand_out, self};
    int result = keeper_create(&keeper, &host->keeper, error);
    host->selves = self->states;
    self->host = *host;
    return result ?: load(self, error);
}

void continuous_destroy(struct continuous *self)
{
    if (!self)
        return;
    keeper_destroy(self->host.keeper);
    for (size_t i = 0; consumers[i]; i++)
        if (self->states[i])
            consumers[i]->destroy(self->states[i]);
    config_deinit(&self->config);
    free(self);
}

void continuous_reload(struct continuous *self)
{
    struct error error;
    if (load(self, &error) == 0) {
        command_say("reloaded %s", self->config_path);
        return;
    }
    keeper_note_refusal(self->host.keeper, &error);
    supervisor_warn("%s; the former config stays in force", error.message);
}
