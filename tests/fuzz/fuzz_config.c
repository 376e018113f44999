/* The config file: whatever is accepted is a plan that can be followed, and all else names a line.
 */
#include <assert.h>

#include "common/base/cleanup.h"
#include "daemon/service/continuous.h"
#include "daemon/service/settings.h"

static void check_plan(const struct config *config)
{
    struct keeper_plan plan;
    if (settings_plan(config, &plan, NULL) == 0) {
        assert(*plan.history.directory == '/' && plan.history.max_bytes);
        assert(plan.history.window_ns && plan.history.window_ns <= plan.history.max_age_ns);
    }
    ARRAY_EACH (service, &plan.services) {
        assert(history_name_is_valid(service->name) && *service->scope.name);
        assert(service->sampling.rate_hz >= 1 && service->sampling.rate_hz <= SAMPLING_MAX_HZ);
        ARRAY_EACH (other, &plan.services)
            assert(settings_are_equal(service, other) == (service == other));
    }
    ARRAY_FREE(&plan.services);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count)
{
    FILE *stream = count ? fmemopen((void *)bytes, count, "r") : NULL;
    if (!stream)
        return 0;
    AUTO(config_deinit) struct config config;
    struct error error = {""};
    struct known_sections known = continuous_sections();
    if (config_parse(&config, known.items, stream, "file", &error) == 0) {
        check_plan(&config);
    } else {
        char *rest;
        unsigned long line = strtoul(error.message + strlen("file:"), &rest, 10);
        assert(line >= 1 && line <= count && strlen(rest) > strlen(": "));
    }
    fclose(stream);
    return 0;
}
