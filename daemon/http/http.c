#include "daemon/http/http.h"

#include <errno.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "daemon/http/door.h"
#include "daemon/http/metrics.h"
#include "daemon/http/scrape.h"
#include "daemon/server/workers.h"

#define MAX_PENDING 64 /* for profiles; a few more are kept for /metrics */
#define MAX_PENDING_METRICS 4
#define TEXT "text/plain; charset=utf-8"

/* Apart from the users' lanes, and from each other, so that nothing quick waits for a large read.
 */
enum lane {
    LANE_QUICK,
    LANE_READING
};
#define FIRST_LANE (UINT64_C(1) << 40)

static const char index_page[] =
    "/debug/pprof/profile?seconds=30   CPU time; &metric=wall for wall time\n"
    "/debug/pprof/heap                 the live heap\n"
    "/debug/pprof/allocs               all that has been allocated\n"
    "/metrics                          profd's own health\n\n"
    "Add service=NAME or pid=PID to choose the target.\n";

/* A request that is being worked on, or waits for its seconds to pass. */
struct errand {
    LIST_ENTRY(errand) link;
    struct http *http;
    struct visit *visit; /* NULL once the client has left */
    struct scrape scrape;
    struct loop_figures figures;
    uint64_t due_ns;
    struct event *timer;
    struct work work;
    bool working, begun;

    int result;
    struct error error;
    char *body;
    size_t body_bytes;
};

/* It exists also while HTTP is off, so that the tallies go on through a reload. */
struct http {
    struct consumer_host host;
    struct door *door; /* NULL while it is off */
    struct secret token;
    struct tallies tallies;
    struct loop_figures figures;
    LIST_HEAD(, errand) errands;
};

static void errand_free(struct errand *errand)
{
    LIST_REMOVE(errand, link);
    errand->http->figures.pending--;
    event_free(errand->timer);
    free(errand->body);
    free(errand);
}

static void reply(struct http *http, struct visit *visit, int status, const char *type,
                  const char *body, size_t length)
{
    metrics_count_reply(&http->figures, status);
    door_reply(visit, status, type, body, length);
}

static void refuse(struct http *http, struct visit *visit, int code, const char *message)
{
    int status = code == -EINVAL    ? 400
                 : code == -EACCES  ? 401
                 : code == -ENOENT  ? 404
                 : code == -ENOTSUP ? 405
                 : code == -ENODATA ? 409
                 : code == -EBUSY   ? 429
                                    : 500;
    AUTO_FREE char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream) {
        text_write(stream, *message ? message : strerror(-code));
        fputc('\n', stream);
        fclose(stream);
    }
    reply(http, visit, status, TEXT, text ?: "", text ? length : 0);
}

static void run(void *context)
{
    struct errand *errand = context;
    struct http *http = errand->http;
    bool metrics = errand->scrape.question.subject == ASK_METRICS;
    if (!errand->begun) {
        errand->result = scrape_begin(&errand->scrape, &errand->error);
        return;
    }
    FILE *out = open_memstream(&errand->body, &errand->body_bytes);
    errand->result = !out      ? -ENOMEM
                     : metrics ? metrics_write(out, &http->host, &http->tallies, &errand->figures,
                                               &errand->error)
                               : scrape_finish(&errand->scrape, out, &errand->error);
    if (out && (ferror(out) | fclose(out)))
        errand->result = -ENOMEM;
}

static void on_done(void *context, int result)
{
    struct errand *errand = context;
    bool metrics = errand->scrape.question.subject == ASK_METRICS;
    errand->working = false;
    result = result ?: errand->result;
    if (errand->visit && result == 0 && !errand->begun) {
        errand->begun = true;
        struct timeval rest = clock_timeval(errand->due_ns - MIN(errand->due_ns, clock_now_ns()));
        if (event_add(errand->timer, &rest) == 0)
            return;
        result = -ENOMEM;
    }
    if (errand->visit && result < 0)
        refuse(errand->http, errand->visit, result, errand->error.message);
    else if (errand->visit)
        reply(errand->http, errand->visit, 200, metrics ? METRICS_TYPE : "application/octet-stream",
              errand->body, errand->body_bytes);
    errand_free(errand);
}

static void submit(struct errand *errand, enum lane lane)
{
    errand->working = true;
    errand->work = (struct work){FIRST_LANE + lane, run, on_done, errand};
    workers_submit(errand->http->host.workers, &errand->work);
}

/* libevent's clock is coarse, so a timer may be early. */
static void on_due(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct errand *errand = context;
    if (clock_now_ns() >= errand->due_ns ||
        event_add(errand->timer, &(struct timeval){0, 1000}) < 0)
        submit(errand, LANE_READING);
}

static void on_left(void *context)
{
    struct errand *errand = context;
    errand->visit = NULL;
    if (!errand->working)
        errand_free(errand);
}

static int start_errand(struct http *http, struct visit *visit, const struct question *question,
                        struct error *error)
{
    bool metrics = question->subject == ASK_METRICS;
    if (http->figures.pending >= MAX_PENDING + (metrics ? MAX_PENDING_METRICS : 0))
        return error_set(error, -EBUSY, "%d requests are pending already", MAX_PENDING);
    AUTO_FREE struct errand *errand = malloc(sizeof *errand);
    struct event *timer = errand ? evtimer_new(http->host.base, on_due, errand) : NULL;
    if (!timer)
        return -ENOMEM;
    uint64_t since_unix_ns =
        question->duration_ns ? clock_read_ns(CLOCK_REALTIME) : http->figures.start_unix_ns;
    *errand = (struct errand){.http = http,
                              .visit = visit,
                              .scrape = {&http->host, &http->tallies, *question, since_unix_ns},
                              .figures = http->figures,
                              .due_ns = clock_now_ns() + question->duration_ns,
                              .timer = timer,
                              .begun = metrics};
    void *push = consumer_self(&http->host, &push_consumer);
    if ((errand->figures.pushing = metrics && push))
        errand->figures.push = push_health(push);
    LIST_INSERT_HEAD(&http->errands, errand, link);
    http->figures.pending++;
    door_await(visit, on_left, errand);
    submit(TAKE(errand), LANE_QUICK);
    return 0;
}

static int read_request(const struct http *http, struct evhttp_request *request,
                        struct question *question, struct error *error)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    evhttp_add_header(headers, "X-Go-Pprof", "1"); /* then pprof shows the text of an error */
    if (!question_is_authorized(
            evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization"),
            http->token.text)) {
        evhttp_add_header(headers, "WWW-Authenticate", "Basic realm=\"profd\"");
        return error_set(error, -EACCES,
                         "give the token from the config's token-file, as `Authorization: Bearer "
                         "TOKEN` or as in http://profd:TOKEN@HOST:PORT/");
    }
    if (evhttp_request_get_command(request) != EVHTTP_REQ_GET) {
        evhttp_add_header(headers, "Allow", "GET");
        return error_set(error, -ENOTSUP, "only GET is served");
    }
    return question_parse(question, (uri ? evhttp_uri_get_path(uri) : NULL) ?: "",
                          uri ? evhttp_uri_get_query(uri) : NULL, error);
}

static void on_request(void *context, struct visit *visit, struct evhttp_request *request)
{
    struct http *http = context;
    struct question question = {0};
    struct error error = {""};
    int result = read_request(http, request, &question, &error);
    if (result == 0 && question.subject == ASK_INDEX)
        reply(http, visit, 200, TEXT, index_page, strlen(index_page));
    else if (result < 0 || (result = start_errand(http, visit, &question, &error)) < 0)
        refuse(http, visit, result, error.message);
}

static int open_door(struct http *http, const struct http_settings *settings, struct error *error)
{
    bool was_off = !http->door;
    struct door_handlers handlers = {on_request, http};
    int result = was_off ? door_create(http->host.base, handlers, &http->door, error) : 0;
    result = result ?: door_configure(http->door, settings, error);
    if (result == 0)
        http->token = settings->token;
    else if (was_off)
        door_destroy(TAKE(http->door));
    return result;
}

static int configure(void **self, const struct consumer_host *host, const void *settings,
                     struct error *error)
{
    struct http *http = *self;
    if (!http) {
        if (!(*self = http = calloc(1, sizeof *http)))
            return error_system(error, -ENOMEM, "cannot serve HTTP");
        http->host = *host;
        http->figures.start_unix_ns = clock_read_ns(CLOCK_REALTIME);
        tallies_init(&http->tallies);
    }
    if (settings)
        return open_door(http, settings, error);
    door_destroy(TAKE(http->door));
    return 0;
}

static void take_window(void *self, const char *service, const struct profile *profile)
{
    struct http *http = self;
    tallies_add(&http->tallies, service, profile, http->door != NULL);
}

static void destroy(void *self)
{
    struct http *http = self;
    door_destroy(http->door);
    while (!LIST_EMPTY(&http->errands))
        errand_free(LIST_FIRST(&http->errands));
    tallies_deinit(&http->tallies);
    free(http);
}

const struct consumer http_consumer = {&http_section, configure, take_window, destroy};
