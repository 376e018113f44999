#include "daemon/server/describe_history.h"

#include "common/base/cleanup.h"
#include "common/protocol/wire.h"
#include "daemon/server/describe.h"

static json_t *describe_recordings(const struct profiler_listing *listing, const char *service)
{
    json_auto_t *list = json_array();
    ARRAY_EACH (recording, &listing->recordings) {
        const struct profile *ledger = &recording->ledger;
        if (!ledger->recording.running ||
            strcmp(profile_text(ledger, ledger->recording.title), service) != 0)
            continue;
        ARRAY_EACH (target, &listing->targets)
            if (target->id == recording->target && target->kept &&
                json_array_append_new(list, describe_recording(target, recording)) < 0)
                return NULL;
    }
    return TAKE(list);
}

static json_t *describe_service(const struct service_status *service,
                                const struct profiler_listing *listing)
{
    /* clang-format off */
    return json_pack("{ss so si sI sI so so*}",
        "name", service->name,
        "subject", wire_text(service->subject.message),
        "targets", service->targets,
        "windows_saved", (json_int_t)service->windows_saved,
        "windows_lost", (json_int_t)service->windows_lost,
        "trouble", wire_text(service->trouble.message),
        "recordings", listing ? describe_recordings(listing, service->name) : NULL);
    /* clang-format on */
}

json_t *describe_history(struct keeper *keeper, const struct profiler_listing *listing)
{
    AUTO(keeper_status_deinit) struct keeper_status status;
    json_t *services = keeper_status(keeper, &status) < 0 ? NULL : json_array();
    ARRAY_EACH (service, &status.services)
        if (json_array_append_new(services, describe_service(service, listing)) < 0)
            json_decref(TAKE(services));
    return json_pack("{so sI so so}", "directory", wire_text(status.directory), "bytes",
                     (json_int_t)status.history_bytes, "refusal", wire_text(status.refusal.message),
                     "services", services);
}
