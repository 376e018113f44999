#include "daemon/server/connection.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

static void set_timer(struct connection *connection, uint64_t delay_ns)
{
    struct timeval delay = clock_timeval(delay_ns);
    evtimer_add(connection->timer, &delay);
}

static void end_server(struct connection *connection)
{
    struct connections *all = connection->all;
    if (connection->stream && all->last_client < 0)
        all->last_client = fcntl(bufferevent_getfd(connection->stream), F_DUPFD_CLOEXEC, 0);
    event_base_loopbreak(all->base);
}

/* A request that is being carried out is seen through, and the connection freed afterwards. */
static void close_connection(struct connection *connection)
{
    struct connections *all = connection->all;
    bool working = connection->state == CONNECTION_WORKING;
    if (!working) {
        TAILQ_REMOVE(&all->list, connection, link);
        if (all->provisional && TAILQ_EMPTY(&all->list))
            end_server(connection);
    }
    if (connection->stream)
        bufferevent_free(TAKE(connection->stream));
    if (connection->timer)
        event_free(TAKE(connection->timer));
    if (working)
        return;
    call_clear_reply(&connection->call);
    request_deinit(&connection->call.request);
    free(connection);
}

/* Only between replies, where a message may begin. */
static void cut_off(struct connection *connection, int code, const char *reason)
{
    wire_send_failure(bufferevent_getfd(connection->stream), code, reason);
    close_connection(connection);
}

/* Queues the next chunk or, after the last, the reply. The rest waits until that has been sent. */
static void write_next(struct connection *connection)
{
    struct call *call = &connection->call;
    AUTO(msgpack_sbuffer_destroy) msgpack_sbuffer out = {0};
    size_t bytes = MIN(call->snapshot.size - connection->sent_bytes, WIRE_CHUNK_BYTES);
    int result;
    if (bytes) {
        result = wire_encode_chunk(&out, call->snapshot.data + connection->sent_bytes, bytes);
        connection->sent_bytes += bytes;
    } else {
        result = wire_encode(&out, call->reply);
        call_clear_reply(call);
    }
    if (result < 0 || bufferevent_write(connection->stream, out.data, out.size) < 0)
        close_connection(connection);
}

static void begin_writing(struct connection *connection)
{
    connection->state = CONNECTION_WRITING;
    connection->since_ns = clock_now_ns();
    connection->sent_bytes = 0;
    for (struct connection *excess; (excess = quota_find_excess(connection->all, connection));)
        close_connection(excess);
    write_next(connection);
}

static void reply_failure(struct connection *connection, int code, const char *message)
{
    connection->call.reply = wire_failure(code, message);
    connection->call.running = false;
    begin_writing(connection);
}

static void begin_waiting(struct connection *connection)
{
    uint64_t now_ns = clock_now_ns();
    bool changed = connection->seen_endings != connection->all->endings;
    uint64_t delay_ns = connection->due_ns > now_ns ? connection->due_ns - now_ns : 0;
    /* The short delay keeps a run of endings from multiplying the work. */
    connection->call.only_if_ended = changed && delay_ns > REQUEST_MIN_INTERVAL_MS * NS_PER_MS;
    connection->state = CONNECTION_WAITING;
    set_timer(connection,
              connection->call.only_if_ended ? REQUEST_MIN_INTERVAL_MS * NS_PER_MS : delay_ns);
}

static void run_call(void *context)
{
    struct connection *connection = context;
    service_call(&connection->all->service, &connection->call);
}

static void on_call_done(void *context, int result)
{
    struct connection *connection = context;
    const struct call *call = &connection->call;
    enum request_command command = call->request.command;
    if (command == REQUEST_ATTACH && result == 0 && call->result == 0)
        connection->all->provisional = false;
    if (command == REQUEST_START || command == REQUEST_STOP || command == REQUEST_DETACH ||
        command == REQUEST_RESET)
        connections_notice_endings(connection->all);
    connection->state = CONNECTION_WRITING;
    if (!connection->stream)
        close_connection(connection);
    else if (result < 0)
        reply_failure(connection, result, "the daemon cannot start a thread; try again");
    else if (!call->reply && call->running)
        begin_waiting(connection);
    else
        begin_writing(connection);
}

/* Snapshots have a lane of their own, so that `stop` never waits behind them. */
static void begin_working(struct connection *connection)
{
    const struct call *call = &connection->call;
    connection->state = CONNECTION_WORKING;
    connection->seen_endings = connection->all->endings;
    connection->job = (struct work){
        .lane = (uint64_t)call->who.uid << 1 | request_wants_snapshot(&call->request),
        .run = run_call,
        .done = on_call_done,
        .context = connection,
    };
    workers_submit(connection->all->workers, &connection->job);
}

static void take_request(struct connection *connection, const uint8_t *bytes)
{
    struct call *call = &connection->call;
    struct error error;
    request_deinit(&call->request);
    call->running = call->only_if_ended = false;
    call->recording[0] = '\0';
    int result = request_parse(&call->request, bytes, connection->scanner.offset, &error);
    evbuffer_drain(bufferevent_get_input(connection->stream), connection->scanner.offset);
    connection->scanner = (struct wire_scanner){0};
    evtimer_del(connection->timer);
    if (result < 0) {
        reply_failure(connection, result, error.message);
    } else if (call->request.command != REQUEST_SHUTDOWN) {
        begin_working(connection);
    } else if (access_is_admin(&call->who)) {
        connection->all->shutdown_requested = true;
        end_server(connection);
    } else {
        reply_failure(connection, -EPERM,
                      "only root may shut this daemon down; `profctl detach --all` lets go of "
                      "your own targets");
    }
}

static void read_request(struct connection *connection)
{
    struct evbuffer *input = bufferevent_get_input(connection->stream);
    size_t count = evbuffer_get_length(input);
    const uint8_t *bytes = evbuffer_pullup(input, -1);
    struct error error = {"the daemon is out of memory"};
    int result = count && !bytes ? -ENOMEM
                                 : wire_scan(&connection->scanner, bytes, count,
                                             WIRE_MAX_REQUEST_BYTES, &error);
    if (result > 0 && !quota_allow_request(&connection->rate, clock_now_ns()))
        result = error_set(&error, -EBUSY, "too many requests: more than %d a second",
                           QUOTA_REQUESTS_PER_S);
    if (result == 0 && connection->input_ended && count)
        result = error_set(&error, -EBADMSG, "the request is cut short");
    if (result < 0)
        cut_off(connection, result, error.message);
    else if (result > 0)
        take_request(connection, bytes);
    else if (connection->input_ended)
        close_connection(connection);
    else if (count && !evtimer_pending(connection->timer, NULL))
        set_timer(connection, connection->all->timeout_ns);
}

/* Requests that come early stay in the socket: libevent would spin on a full input buffer. */
static void on_readable(struct bufferevent *stream, void *context)
{
    struct connection *connection = context;
    if (evbuffer_get_length(bufferevent_get_input(stream)) > WIRE_MAX_REQUEST_BYTES)
        bufferevent_disable(stream, EV_READ);
    if (connection->state == CONNECTION_READING)
        read_request(connection);
}

static void begin_reading(struct connection *connection)
{
    struct bufferevent *stream = connection->stream;
    connection->state = CONNECTION_READING;
    connection->since_ns = clock_now_ns();
    if (!connection->input_ended &&
        evbuffer_get_length(bufferevent_get_input(stream)) <= WIRE_MAX_REQUEST_BYTES)
        bufferevent_enable(stream, EV_READ);
    read_request(connection);
}

static void on_written(struct bufferevent *stream, void *context)
{
    struct connection *connection = context;
    const struct call *call = &connection->call;
    if (connection->state != CONNECTION_WRITING ||
        evbuffer_get_length(bufferevent_get_output(stream)))
        return;
    if (call->reply) {
        write_next(connection);
    } else if (call->running && call->request.command == REQUEST_SUBSCRIBE) {
        connection->due_ns = clock_now_ns() + call->request.interval_ms * NS_PER_MS;
        begin_waiting(connection);
    } else {
        begin_reading(connection);
    }
}

/* A client that has only closed its sending side still gets its replies. */
static void on_event(struct bufferevent *stream, short events, void *context)
{
    struct connection *connection = context;
    struct pollfd hangup = {bufferevent_getfd(stream)};
    connection->input_ended = true;
    if (!(events & BEV_EVENT_EOF) || events & BEV_EVENT_WRITING || poll(&hangup, 1, 0) > 0)
        close_connection(connection);
    else if (connection->state == CONNECTION_READING)
        read_request(connection);
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct connection *connection = context;
    if (connection->state == CONNECTION_WAITING)
        begin_working(connection);
    else
        cut_off(connection, -ETIMEDOUT, "the rest of the request did not arrive in time");
}

void connections_add(struct connections *all, int fd, const struct credentials *who)
{
    AUTO_CLOSE int socket = fd;
    struct connection *evicted;
    if (!quota_allow_connection(all, who, &evicted)) {
        wire_send_failure(fd, -EBUSY, "too many connections to the daemon; close some of them");
        return;
    }
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return;
    *connection = (struct connection){
        .all = all,
        .stream = bufferevent_socket_new(all->base, fd, BEV_OPT_CLOSE_ON_FREE),
        .timer = evtimer_new(all->base, on_timer, connection),
        .call.who = *who,
    };
    TAILQ_INSERT_TAIL(&all->list, connection, link);
    if (evicted)
        cut_off(evicted, -EBUSY, "too many connections to the daemon; this was the idlest");
    if (connection->stream)
        take_fd(&socket);
    if (!connection->stream || !connection->timer) {
        close_connection(connection);
        return;
    }
    struct timeval timeout = clock_timeval(all->timeout_ns);
    bufferevent_set_timeouts(connection->stream, NULL, &timeout);
    bufferevent_set_max_single_write(connection->stream, 2 * WIRE_CHUNK_BYTES);
    bufferevent_setcb(connection->stream, on_readable, on_written, on_event, connection);
    begin_reading(connection);
}

void connections_notice_endings(struct connections *all)
{
    struct connection *each;
    all->endings++;
    TAILQ_FOREACH (each, &all->list, link)
        if (each->state == CONNECTION_WAITING && !each->call.only_if_ended)
            begin_waiting(each);
}

void connections_close(struct connections *all)
{
    all->provisional = false;
    for (struct connection *each = TAILQ_FIRST(&all->list), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        each->state = CONNECTION_READING; /* no worker has it now */
        close_connection(each);
    }
}
