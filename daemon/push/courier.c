#include "daemon/push/courier.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/version.h"
#include "daemon/service/secret.h"

#define CONNECT_TIMEOUT_MS 10000L
#define MAX_RETRY_AFTER_S 300

struct exchange {
    struct secret secret;
    struct curl_slist *headers;
    char reply[4096], failure[CURL_ERROR_SIZE];
    size_t reply_bytes;
};

int courier_init(struct courier *courier, struct error *error)
{
    int result = curl_library_load(&courier->curl, error);
    if (result == 0 && !(courier->handle = courier->curl.easy_init()))
        return error_system(error, -ENOMEM, "cannot start libcurl");
    return result;
}

void courier_deinit(struct courier *courier)
{
    if (courier->handle)
        courier->curl.easy_cleanup(TAKE(courier->handle));
}

static size_t on_reply(char *bytes, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    size_t kept = MIN(size * count, sizeof exchange->reply - exchange->reply_bytes);
    memcpy(exchange->reply + exchange->reply_bytes, bytes, kept);
    exchange->reply_bytes += kept;
    return kept; /* a longer reply is broken off; its status stands */
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct courier *courier = context;
    return courier->give_up_ns && clock_now_ns() >= courier->give_up_ns;
}

static bool add_header(const struct courier *courier, struct exchange *exchange, const char *name,
                       const char *value)
{
    char line[SECRET_MAX_BYTES + 64];
    snprintf(line, sizeof line, "%s%s", name, value);
    struct curl_slist *longer = courier->curl.slist_append(exchange->headers, line);
    exchange->headers = longer ?: exchange->headers;
    return longer;
}

#define SET(option, value) courier->curl.easy_setopt(courier->handle, CURLOPT_##option, value)

/* libcurl verifies the server, and follows no redirect, unless it is told otherwise. */
static bool set_access(const struct courier *courier, const struct push_settings *settings,
                       struct exchange *exchange)
{
    const char *secret = exchange->secret.text;
    if (!settings->may_use_proxy && SET(PROXY, ""))
        return false;
    if (*settings->ca_file && (SET(CAINFO, settings->ca_file) || SET(CAPATH, NULL)))
        return false;
    if (*settings->tenant && !add_header(courier, exchange, "X-Scope-OrgID: ", settings->tenant))
        return false;
    if (strchr(secret, ':'))
        return !SET(USERPWD, secret);
    return !*secret || add_header(courier, exchange, "Authorization: Bearer ", secret);
}

static CURLcode perform(struct courier *courier, const struct push_settings *settings,
                        const struct parcel *parcel, struct exchange *exchange)
{
    char *made;
    if (asprintf(&made, "%s?%.*s", settings->url, (int)parcel->query_bytes, parcel->query) < 0)
        return CURLE_OUT_OF_MEMORY;
    AUTO_FREE char *url = made;
    bool failed = !set_access(courier, settings, exchange) ||
                  !add_header(courier, exchange, "Content-Type: ", "application/octet-stream") ||
                  !add_header(courier, exchange, "Expect:", "") || SET(URL, url) ||
                  SET(HTTPHEADER, exchange->headers) || SET(USERAGENT, "profd/" PROFD_VERSION) ||
                  SET(POSTFIELDS, parcel->body) || SET(POSTFIELDSIZE, (long)parcel->body_bytes) ||
                  SET(WRITEFUNCTION, on_reply) || SET(WRITEDATA, exchange) ||
                  SET(XFERINFOFUNCTION, on_progress) || SET(XFERINFODATA, courier) ||
                  SET(NOPROGRESS, 0L) || SET(NOSIGNAL, 1L) || SET(ERRORBUFFER, exchange->failure) ||
                  SET(CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS) ||
                  SET(TIMEOUT_MS, (long)MIN(settings->timeout_ns / NS_PER_MS + 1, INT_MAX));
    return failed ? CURLE_FAILED_INIT : courier->curl.easy_perform(courier->handle);
}

/* Pyroscope's own words, unless they might repeat the request's credentials. */
static void explain(const struct exchange *exchange, long status, struct error *trouble)
{
    json_auto_t *reply = json_loadb(exchange->reply, exchange->reply_bytes, 0, NULL);
    const char *message = json_string_value(json_object_get(reply, "message")) ?: "";
    const char *colon = strchr(exchange->secret.text, ':');
    const char *password = colon && colon[1] ? colon + 1 : exchange->secret.text;
    if (*password && (strstr(message, password) || strcasestr(message, "basic") ||
                      strcasestr(message, "authorization")))
        message = "";
    error_set(trouble, 0, "the server answered %ld%s%.400s", status, *message ? ": " : "", message);
}

static void judge(const struct exchange *exchange, long status, struct delivery *delivery)
{
    const char *remedy = status / 100 == 3 ? "redirects are not followed, so give the final url"
                         : status == 401 || status == 403 || status == 407
                             ? "check the credentials-file and the tenant"
                         : status == 404 || status == 405 ? "check the url"
                                                          : NULL;
    if (remedy)
        error_set(&delivery->trouble, 0, "the server answered %ld; %s", status, remedy);
    else
        explain(exchange, status, &delivery->trouble);
    delivery->outcome = status / 100 == 2                                 ? DELIVERY_DONE
                        : status == 408 || status == 429 || status >= 500 ? DELIVERY_DEFERRED
                        : remedy                                          ? DELIVERY_BARRED
                                                                          : DELIVERY_REJECTED;
}

struct delivery courier_post(struct courier *courier, const struct push_settings *settings,
                             const struct parcel *parcel)
{
    const struct curl_library *curl = &courier->curl;
    struct delivery delivery = {DELIVERY_UNANSWERED};
    struct exchange exchange = {0};
    if (*settings->credentials_file &&
        secret_read(&exchange.secret, settings->credentials_file, &delivery.trouble) < 0)
        return delivery;
    CURLcode code = perform(courier, settings, parcel, &exchange);
    long status = 0;
    curl_off_t wait_s = 0;
    curl->easy_getinfo(courier->handle, CURLINFO_RESPONSE_CODE, &status);
    curl->easy_getinfo(courier->handle, CURLINFO_RETRY_AFTER, &wait_s);
    delivery.retry_after_ns = MIN(MAX(wait_s, 0), MAX_RETRY_AFTER_S) * NS_PER_S;
    if (status >= 200)
        judge(&exchange, status, &delivery);
    else
        error_set(&delivery.trouble, 0, "%s",
                  *exchange.failure ? exchange.failure : curl->easy_strerror(code));
    curl->easy_reset(courier->handle); /* which keeps the connection */
    curl->slist_free_all(exchange.headers);
    return delivery;
}
