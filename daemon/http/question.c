#include "daemon/http/question.h"

#include <errno.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <sys/queue.h>

#include "common/base/array.h"
#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/options.h"
#include "daemon/service/secret.h"

#define DEFAULT_PROFILE_NS (30 * NS_PER_S) /* as Go's */
#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

static bool is_token(const char *given, size_t length, const char *token)
{
    size_t token_bytes = strlen(token);
    volatile size_t difference = length ^ token_bytes;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(given[i] ^ token[i % token_bytes]);
    return !difference;
}

static bool has_password(const char *encoded, const char *token)
{
    char plain[2 * SECRET_MAX_BYTES];
    size_t length = 0, digits = strspn(encoded, BASE64);
    for (unsigned i = 0, bits = 0, held = 0; i < digits && length < sizeof plain; i++) {
        bits = (bits << 6 | (unsigned)(strchr(BASE64, encoded[i]) - BASE64)) & 0xffff;
        if ((held += 6) >= 8)
            plain[length++] = (char)(bits >> (held -= 8));
    }
    const char *colon = length ? memchr(plain, ':', length) : NULL;
    return colon && is_token(colon + 1, plain + length - colon - 1, token);
}

bool question_is_authorized(const char *header, const char *token)
{
    if (!header)
        return false;
    const char *value = header + strcspn(header, " ");
    value += strspn(value, " ");
    if (strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
        return is_token(value, strlen(value), token);
    return strncasecmp(header, "Basic ", strlen("Basic ")) == 0 && has_password(value, token);
}

static int read_parameter(struct question *question, const char *key, const char *value,
                          struct error *error)
{
    static const char *const metrics[] = {"cpu", "wall", NULL};
    if (strcmp(key, "seconds") == 0) {
        int result = option_duration(value, &question->duration_ns, NULL);
        return result < 0 || question->duration_ns > QUESTION_MAX_SECONDS * NS_PER_S
                   ? error_set(error, -EINVAL, "it must be a number above 0, and at most %d",
                               QUESTION_MAX_SECONDS)
                   : 0;
    }
    if (strcmp(key, "pid") == 0)
        return option_pid(value, &question->pid, error);
    if (strcmp(key, "service") == 0) {
        snprintf(question->service, sizeof question->service, "%s", value);
        return history_name_is_valid(value) ? 0 : error_set(error, -EINVAL, HISTORY_NAME_RULE);
    }
    if (strcmp(key, "metric") == 0 && question->subject == ASK_PROFILE) {
        int choice = options_choice(value, metrics, error);
        question->metric = choice < 0 ? NULL : metrics[choice];
        return choice < 0 ? choice : 0;
    }
    /* Go's own, which scrapers may send. */
    if (strcmp(key, "gc") == 0 || (strcmp(key, "debug") == 0 && strcmp(value, "0") == 0))
        return 0;
    return error_set(error, -EINVAL, "there is no such parameter; there are seconds, service%s pid",
                     question->subject == ASK_PROFILE ? ", metric and" : " and");
}

static int read_query(struct question *question, const char *query, struct error *error)
{
    AUTO(evhttp_clear_headers) struct evkeyvalq pairs = TAILQ_HEAD_INITIALIZER(pairs);
    if (strstr(query, "%00") || evhttp_parse_query_str(query, &pairs) < 0)
        return error_set(error, -EINVAL, "the query must be written KEY=VALUE&KEY=VALUE");
    const struct evkeyval *pair;
    TAILQ_FOREACH (pair, &pairs, next)
        if (read_parameter(question, pair->key, pair->value, error) < 0)
            return error_set(error, -EINVAL, "%.40s: %s", pair->key, error->message);
    return 0;
}

int question_parse(struct question *question, const char *path, const char *query,
                   struct error *error)
{
    static const struct {
        const char *path;
        struct question question;
    } routes[] = {
        {"/", {ASK_INDEX}},
        {"/debug/pprof/", {ASK_INDEX}},
        {"/metrics", {ASK_METRICS}},
        {"/debug/pprof/profile", {ASK_PROFILE, "cpu", DEFAULT_PROFILE_NS}},
        {"/debug/pprof/heap", {ASK_HEAP, "heap-live"}},
        {"/debug/pprof/allocs", {ASK_HEAP, "heap-allocated"}},
    };
    for (size_t i = 0; i < LENGTH(routes); i++) {
        if (strcmp(path, routes[i].path) == 0) {
            *question = routes[i].question;
            return query && question->metric ? read_query(question, query, error) : 0;
        }
    }
    return error_set(
        error, -ENOENT,
        "profd serves /debug/pprof/profile, /debug/pprof/heap, /debug/pprof/allocs and "
        "/metrics");
}
