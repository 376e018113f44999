#include "daemon/server/server.h"

#include <errno.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>

#include "common/base/cleanup.h"
#include "common/base/command.h"
#include "daemon/server/connection.h"
#include "daemon/server/peer.h"
#include "daemon/server/watchdog.h"

enum {
    ACCEPT_RETRY_US = 100000
};

enum watch {
    WATCH_LISTENER,
    WATCH_ACCEPT_RETRY,
    WATCH_SIGNALS,
    WATCH_EXITS,
    WATCH_SOCKET_FILE,
    WATCH_COUNT
};

struct server {
    const struct server_options *options;
    struct listener listener;
    struct connections connections;
    struct event *watches[WATCH_COUNT];
    struct continuous *continuous; /* NULL without a config */
    struct watchdog watchdog;
    int inotify;
    bool unreachable;
};

static void admit(struct server *server, int fd)
{
    struct credentials who;
    struct error error;
    int result = peer_admit(fd, &server->options->audience, &who, &error);
    if (result == 0) {
        connections_add(&server->connections, fd, &who);
        return;
    }
    wire_send_failure(fd, result, error.message);
    close(fd);
}

/* One client a turn, so that a flood of them does not starve those that are connected. */
static void on_listener(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct server *server = context;
    int client = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (client >= 0) {
        admit(server, client);
    } else if (errno != EAGAIN && errno != ECONNABORTED) { /* out of descriptors or memory */
        event_del(server->watches[WATCH_LISTENER]);
        event_add(server->watches[WATCH_ACCEPT_RETRY], &(struct timeval){0, ACCEPT_RETRY_US});
    }
}

static void on_accept_retry(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct server *server = context;
    event_del(server->watches[WATCH_ACCEPT_RETRY]);
    event_add(server->watches[WATCH_LISTENER], NULL);
}

static void on_signal(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct server *server = context;
    struct signalfd_siginfo signal;
    if (read(fd, &signal, sizeof signal) < 0)
        return;
    if (signal.ssi_signo != SIGHUP || !server->continuous) {
        event_base_loopbreak(server->connections.base);
        return;
    }
    supervisor_tell(&server->options->supervisor, "RELOADING=1");
    continuous_reload(server->continuous);
    supervisor_tell(&server->options->supervisor, "READY=1");
}

static void on_exits(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct server *server = context;
    uint64_t count;
    if (read(fd, &count, sizeof count) <= 0)
        return;
    connections_notice_endings(&server->connections);
    if (server->connections.service.keeper)
        keeper_notice_exits(server->connections.service.keeper);
}

/* Runtime directories go at logout. Nobody could then stop the sampling, or read its results. */
static void on_socket_file(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct server *server = context;
    char changes[1024];
    if (read(fd, changes, sizeof changes) > 0 && !listener_is_reachable(&server->listener)) {
        server->unreachable = true;
        event_base_loopbreak(server->connections.base);
    }
}

static bool watch(struct server *server, enum watch which, int fd, event_callback_fn callback)
{
    server->watches[which] = event_new(server->connections.base, fd,
                                       fd < 0 ? 0 : EV_READ | EV_PERSIST, callback, server);
    return server->watches[which] && (fd < 0 || event_add(server->watches[which], NULL) == 0);
}

static int start_loop(struct server *server, struct error *error)
{
    struct connections *all = &server->connections;
    /* A user who is out of inotify instances still gets a daemon. */
    server->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    inotify_add_watch(server->inotify, all->service.socket_path, IN_ATTRIB | IN_MOVE_SELF);
    all->base = event_base_new();
    all->workers = all->base ? workers_create(all->base) : NULL;
    server->watchdog =
        (struct watchdog){&server->options->supervisor, all->service.profiler, all->workers};
    if (!all->workers || !watchdog_start(&server->watchdog, all->base) ||
        !watch(server, WATCH_LISTENER, server->listener.fd, on_listener) ||
        !watch(server, WATCH_ACCEPT_RETRY, -1, on_accept_retry) ||
        !watch(server, WATCH_SIGNALS, server->options->signal_fd, on_signal) ||
        !watch(server, WATCH_EXITS, profiler_exit_fd(all->service.profiler), on_exits) ||
        !watch(server, WATCH_SOCKET_FILE, server->inotify, on_socket_file))
        return error_system(error, errno ? -errno : -ENOMEM, "cannot start the event loop");
    return 0;
}

static int start_continuous(struct server *server, struct error *error)
{
    struct connections *all = &server->connections;
    if (!server->options->continuous.config_path)
        return 0;
    struct consumer_host host = {all->base, all->workers, all->service.profiler};
    int result = continuous_create(&server->options->continuous, &host, &server->continuous, error);
    all->service.keeper = host.keeper;
    return result;
}

static int run_loop(struct server *server, struct error *error)
{
    struct connections *all = &server->connections;
    int starter = server->options->starter_fd;
    if (starter >= 0) {
        evutil_make_socket_nonblocking(starter);
        evutil_make_socket_closeonexec(starter);
        admit(server, starter);
        if (TAILQ_EMPTY(&all->list))
            return 0;
    }
    command_say("listening on %s", all->service.socket_path);
    supervisor_tell(&server->options->supervisor, "READY=1");
    if (event_base_dispatch(all->base) < 0)
        return error_system(error, -errno, "the event loop failed");
    if (server->unreachable)
        return error_set(error, -ENOENT, "the socket %s was removed, so the daemon has ended",
                         all->service.socket_path);
    return 0;
}

/* The lock is held to the last, so that the next daemon finds the targets free. */
static void server_deinit(struct server *server)
{
    struct connections *all = &server->connections;
    supervisor_tell(&server->options->supervisor, "STOPPING=1");
    if (all->service.profiler)
        profiler_hurry(all->service.profiler);
    workers_destroy(all->workers);
    continuous_destroy(server->continuous);
    watchdog_deinit(&server->watchdog);
    connections_close(all);
    for (size_t i = 0; i < WATCH_COUNT; i++)
        if (server->watches[i])
            event_free(server->watches[i]);
    if (all->base)
        event_base_free(all->base);
    if (all->service.profiler)
        profiler_destroy(all->service.profiler);
    cleanup_close(&server->inotify);
    listener_close(&server->listener);
    if (all->shutdown_requested) {
        json_auto_t *reply = json_pack("{sb}", "ok", true);
        wire_send(all->last_client, reply);
    }
}

int server_run(const struct server_options *options, struct error *error)
{
    AUTO(server_deinit) struct server server = {.options = options, .inotify = -1};
    struct connections *all = &server.connections;
    *all = (struct connections){
        .list = TAILQ_HEAD_INITIALIZER(all->list),
        .service.socket_path = endpoint_path(&server.listener.endpoint),
        .timeout_ns = options->timeout_ns,
        .queue_bytes = options->memory_bytes,
        .provisional = options->starter_fd >= 0,
        .last_client = -1,
    };
    json_object_seed(0); /* jansson asks for this before there are threads */
    struct profiler_options profiler = {.memory_bytes = options->memory_bytes,
                                        .debug_dirs = options->debug_dirs};
    int result =
        options->supervisor.socket_fd
            ? listener_inherit(&server.listener, options->supervisor.socket_fd, error)
            : listener_open(&server.listener, &options->endpoint, &options->audience, error);
    result = result ?: profiler_create(&profiler, &all->service.profiler, error);
    result = result ?: start_loop(&server, error) ?: start_continuous(&server, error);
    if (result < 0 && options->starter_fd >= 0)
        wire_send_failure(options->starter_fd, result, error->message);
    return result ?: run_loop(&server, error);
}
