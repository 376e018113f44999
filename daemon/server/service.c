#include "daemon/server/service.h"

#include <errno.h>

#include "common/base/cleanup.h"
#include "common/profile/snapshot.h"
#include "common/protocol/wire.h"
#include "daemon/server/describe.h"
#include "daemon/server/describe_history.h"

_Static_assert(SAMPLING_MAX_TITLE_BYTES < PROFILER_TITLE_BYTES, "titles must fit");

/* One call in progress. */
struct context {
    const struct service *service;
    struct call *call;
    const struct request *request;
    struct profiler_listing listing;
    struct catalog catalog;
    json_t *reply;
    struct error error;
};

static int out_of_memory(struct context *context)
{
    return error_set(&context->error, -ENOMEM, "the daemon is out of memory");
}

/* Takes `value`. */
static int reply_set(struct context *context, const char *key, json_t *value)
{
    return json_object_set_new(context->reply, key, value) < 0 ? out_of_memory(context) : 0;
}

/* Takes `value`, and adds it to the list under `key`. */
static int reply_append(struct context *context, const char *key, json_t *value)
{
    json_t *list = json_object_get(context->reply, key);
    return json_array_append_new(list, value) < 0 ? out_of_memory(context) : 0;
}

static int refresh(struct context *context)
{
    profiler_listing_deinit(&context->listing);
    context->listing = (struct profiler_listing){0};
    return profiler_list(context->service->profiler, &context->listing, &context->error);
}

/* Replies with these targets as they are now. A reset may have discarded some. */
static int reply_targets(struct context *context, const uint32_t *ids, size_t count)
{
    int result = refresh(context) ?: reply_set(context, "targets", json_array());
    for (size_t i = 0; i < count && result == 0; i++) {
        const struct target_info *target = catalog_target(&context->catalog, ids[i]);
        if (target)
            result = reply_append(context, "targets", describe_target(&context->catalog, target));
    }
    return result;
}

static int attach(struct context *context)
{
    const struct request *request = context->request;
    struct attach_request attach = {
        .pid = request->pid,
        .scope = request->scope,
        .owner = context->call->who,
        .sampling = sampling_resolve(SAMPLING_DEFAULTS, &request->sampling),
        .title = request->sampling.title,
        .paused = request->paused,
    };
    /* Before anything else, so that no other message tells about a stranger's process. */
    if (attach.pid && access_check_guest(&attach.owner, attach.pid, &context->error) == -EPERM)
        return -EPERM;
    uint32_t id;
    return profiler_attach(context->service->profiler, &attach, &id, &context->error)
               ?: reply_targets(context, &id, 1);
}

static int control_one(struct context *context, const struct target_info *target)
{
    struct profiler *profiler = context->service->profiler;
    const struct sampling_choices *choices = &context->request->sampling;
    struct sampling sampling = sampling_resolve(target->defaults, choices);
    switch (context->request->command) {
    case REQUEST_START:
        return profiler_start(profiler, target->id, &sampling, choices->title, &context->error);
    case REQUEST_STOP:
        return profiler_stop(profiler, target->id, &context->error);
    case REQUEST_MARK:
        return profiler_mark(profiler, target->id, context->request->name, &context->error);
    case REQUEST_DETACH:
        return profiler_detach(profiler, target->id, &context->error);
    default:
        return profiler_reset(profiler, target->id, &context->error);
    }
}

/* With "all", a target that fails does not keep the others from their turn. */
static int control(struct context *context)
{
    const struct request *request = context->request;
    const struct target_info *chosen = NULL;
    int result = request->all
                     ? 0
                     : catalog_choose_target(&context->catalog, request, &chosen, &context->error);
    if (result < 0)
        return result;
    AUTO_FREE uint32_t *ids = calloc(context->listing.targets.count + 1, sizeof *ids);
    if (!ids)
        return out_of_memory(context);
    size_t count = 0;
    ARRAY_EACH (target, &context->listing.targets) {
        bool applies = catalog_shows(&context->catalog, target) &&
                       (target_is_attached(target) || request->command == REQUEST_RESET);
        applies &= request->command != REQUEST_MARK || target->state == TARGET_SAMPLING;
        if (request->all ? applies : target == chosen) {
            ids[count++] = target->id;
            result = control_one(context, target) ?: result;
        }
    }
    return result ?: reply_targets(context, ids, count);
}

static bool is_selected(const struct context *context, const struct target_info *target)
{
    return catalog_shows(&context->catalog, target) &&
           (!context->request->pid || target->pid == context->request->pid);
}

static int check_pid(struct context *context)
{
    const struct target_info *target;
    return context->request->pid ? catalog_choose_target(&context->catalog, context->request,
                                                         &target, &context->error)
                                 : 0;
}

static bool shows_history(const struct context *context)
{
    return context->service->keeper && access_is_admin(&context->call->who);
}

static int reply_history(struct context *context, const struct profiler_listing *listing)
{
    return shows_history(context)
               ? reply_set(context, "history", describe_history(context->service->keeper, listing))
               : 0;
}

static int status(struct context *context)
{
    int result = reply_set(context, "daemon", describe_daemon(context->service->socket_path))
                     ?: check_pid(context);
    result = result ?: reply_set(context, "targets", json_array());
    ARRAY_EACH (target, &context->listing.targets)
        if (result == 0 && is_selected(context, target))
            result = reply_append(context, "targets", describe_target(&context->catalog, target));
    return result < 0 || context->request->pid ? result : reply_history(context, &context->listing);
}

static int list(struct context *context)
{
    int result = check_pid(context) ?: reply_set(context, "recordings", json_array());
    ARRAY_EACH (recording, &context->listing.recordings) {
        const struct target_info *target = catalog_target(&context->catalog, recording->target);
        if (result == 0 && is_selected(context, target))
            result = reply_append(context, "recordings", describe_recording(target, recording));
    }
    return result;
}

/* `profile` may be NULL, for a reply without chunks. */
static int reply_profile(struct context *context, const struct profile *profile)
{
    msgpack_sbuffer *snapshot = &context->call->snapshot;
    if (profile && snapshot_encode(profile, msgpack_sbuffer_write, snapshot) < 0)
        return out_of_memory(context);
    return reply_set(context, "bytes", json_integer((json_int_t)snapshot->size));
}

static int snapshot(struct context *context)
{
    struct call *call = context->call;
    struct request request = call->request;
    if (*call->recording)
        request.recording = call->recording;
    const struct recording_info *recording;
    int result = catalog_choose_recording(&context->catalog, &request, &recording, &context->error);
    if (result < 0 && *call->recording)
        return error_set(&context->error, result, "recording %s has been reset", call->recording);
    if (result < 0)
        return result;
    memcpy(call->recording, recording->uid, sizeof call->recording);
    call->running = recording->ledger.recording.running;
    if (call->running && call->only_if_ended)
        return 0;

    AUTO(profile_deinit) struct profile profile = {0};
    result = profiler_snapshot(context->service->profiler, recording->target, recording->uid,
                               &profile, &context->error);
    if (result < 0)
        return result;
    call->running = profile.recording.running;
    result = reply_set(context, "recording", json_string(recording->uid));
    result = result ?: reply_set(context, "running", json_boolean(call->running));
    return result ?: reply_profile(context, &profile);
}

/* A service that has no open window gets no chunks. */
static int open_window(struct context *context)
{
    if (!shows_history(context))
        return error_set(&context->error, -ENOENT, "this daemon keeps no history for you");
    AUTO(open_windows_deinit) open_windows open = {0};
    int result = keeper_open_windows(context->service->keeper, context->request->service, &open,
                                     &context->error);
    return result ?: reply_profile(context, open.count ? open.items : NULL);
}

static int stacks(struct context *context)
{
    const struct target_info *target;
    AUTO(profile_deinit) struct profile profile = {0};
    int result =
        catalog_choose_target(&context->catalog, context->request, &target, &context->error)
            ?: profiler_stacks(context->service->profiler, target->id, &profile, &context->error);
    return result ?: reply_profile(context, &profile);
}

static int dispatch(struct context *context)
{
    switch (context->request->command) {
    case REQUEST_ATTACH:
        return attach(context);
    case REQUEST_STATUS:
        return refresh(context) ?: status(context);
    case REQUEST_HISTORY:
        return reply_history(context, NULL);
    case REQUEST_STACKS:
        return refresh(context) ?: stacks(context);
    case REQUEST_LIST:
        return refresh(context) ?: list(context);
    case REQUEST_DUMP:
    case REQUEST_SUBSCRIBE:
        if (context->request->service)
            return open_window(context);
        return refresh(context) ?: snapshot(context);
    default:
        return refresh(context) ?: control(context);
    }
}

void service_call(const struct service *service, struct call *call)
{
    struct context context = {
        .service = service,
        .call = call,
        .request = &call->request,
        .catalog = {&context.listing, call->who},
        .reply = json_pack("{sb}", "ok", true),
    };
    call->result = dispatch(&context);
    profiler_listing_deinit(&context.listing);
    call->reply = context.reply;
    if (call->result < 0) {
        call_clear_reply(call);
        call->running = false;
        call->reply = wire_failure(call->result, context.error.message);
    } else if (call->running && !call->snapshot.size) {
        call_clear_reply(call);
    }
}

void call_clear_reply(struct call *call)
{
    json_decref(TAKE(call->reply));
    free(msgpack_sbuffer_release(&call->snapshot));
}
