#include "daemon/push/settings.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/utsname.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/history/windows.h"
#include "daemon/push/curl_library.h"
#include "daemon/service/secret.h"

#define FIELD(name) offsetof(struct push_settings, name)
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
#define TENANT_CHARACTERS KEY_CHARACTERS "!-*'()"
#define DEFAULT_SPOOL_BYTES (64 << 20)
#define MIN_SPOOL_BYTES (64 << 10)
#define INGEST "/ingest"

static int parse_text(const char *text, void *field, struct error *error)
{
    if (!*text || strlen(text) >= PATH_MAX - sizeof INGEST)
        return error_set(error, -EINVAL, "the value is %s", *text ? "too long" : "empty");
    memcpy(field, text, strlen(text) + 1);
    return 0;
}

static int parse_path(const char *text, void *field, struct error *error)
{
    const char *path;
    return config_parse_path(text, &path, error) ?: parse_text(path, field, error);
}

static int parse_tenant(const char *text, void *field, struct error *error)
{
    if (text[strspn(text, TENANT_CHARACTERS)] || strlen(text) > PUSH_MAX_TENANT_BYTES)
        return error_set(error, -EINVAL,
                         "a tenant has up to %d letters, digits and _ . ! - * ' ( )",
                         PUSH_MAX_TENANT_BYTES);
    return parse_text(text, field, error);
}

static char *strip(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = strchr(text, 0); end > text && isspace((unsigned char)end[-1]);)
        *--end = 0;
    return text;
}

/* Pyroscope reads a dot in a key as an underscore. */
static bool has_key(const struct push_labels *labels, const char *key)
{
    for (size_t i = 0; i < labels->count; i++) {
        const char *a = labels->items[i].key, *b = key;
        while (*a && *b && (*a == *b || (strchr("._", *a) && strchr("._", *b))))
            a++, b++;
        if (!*a && !*b)
            return true;
    }
    return false;
}

static int add_label(struct push_labels *labels, const char *key, const char *value,
                     struct error *error)
{
    static const struct push_labels reserved = {{{"service_name"}, {"pyroscope_spy"}}, 2};
    struct push_label *label = &labels->items[labels->count];
    if (!*key || key[strspn(key, KEY_CHARACTERS)] || isdigit((unsigned char)*key) ||
        strlen(key) >= sizeof label->key)
        return error_set(error, -EINVAL,
                         "'%s' is not a key: use up to %zu letters, digits, _ and ., with no digit "
                         "first",
                         key, sizeof label->key - 1);
    if (strspn(key, "._") >= 2 || has_key(&reserved, key))
        return error_set(error, -EINVAL, "Pyroscope keeps the key '%s' for itself", key);
    if (has_key(labels, key))
        return error_set(error, -EINVAL, "the key '%s' comes twice", key);
    if (strchr(value, '}') || strlen(value) >= sizeof label->value ||
        !text_is_valid(value, strlen(value)))
        return error_set(error, -EINVAL,
                         "the value of '%s' must be up to %zu bytes of UTF-8 without }", key,
                         sizeof label->value - 1);
    memcpy(label->key, key, strlen(key) + 1);
    memcpy(label->value, value, strlen(value) + 1);
    labels->count++;
    return 0;
}

static int parse_list(const char *text, bool with_values, struct push_labels *labels,
                      struct error *error)
{
    size_t most = with_values ? PUSH_MAX_LABELS : PUSH_MAX_KEPT_LABELS;
    AUTO_FREE char *copy = strdup(text);
    int result = copy ? 0 : error_system(error, -ENOMEM, "cannot read it");
    for (char *rest = copy; rest && result == 0;) {
        char *value = strip(strsep(&rest, ","));
        if (!*value)
            continue;
        char *key = strip(strsep(&value, with_values ? "=" : ""));
        if (with_values && (!value || !*strip(value)))
            return error_set(error, -EINVAL, "'%s' has no value; write KEY=VALUE, KEY=VALUE", key);
        if (labels->count == most)
            return error_set(error, -E2BIG, "there can be at most %zu", most);
        result = add_label(labels, key, with_values ? strip(value) : "", error);
    }
    return result;
}

static int parse_labels(const char *text, void *field, struct error *error)
{
    return parse_list(text, true, field, error);
}

static int parse_keys(const char *text, void *field, struct error *error)
{
    return parse_list(text, false, field, error);
}

static const struct option_spec keys[] = {
    {"url", 0, "URL", parse_text, FIELD(url), "of Pyroscope, such as http://localhost:4040"},
    {"credentials-file", 0, "FILE", parse_path, FIELD(credentials_file),
     "holds USER:PASSWORD or a bearer token; read for each request"},
    {"ca-file", 0, "FILE", parse_path, FIELD(ca_file),
     "trust these certificates (PEM), and not the system's"},
    {"tenant", 0, "NAME", parse_tenant, FIELD(tenant), "sent as X-Scope-OrgID"},
    {"labels", 0, "KEY=VALUE,...", parse_labels, FIELD(labels),
     "for every series; `host` is the machine's name unless it is given"},
    {"keep-labels", 0, "KEY,...", parse_keys, FIELD(kept_labels),
     "the program's own labels to send, or `thread`; each value makes a series (none)"},
    {"spool", 0, "DIR", parse_path, FIELD(spool),
     "where profiles wait to be sent (.spool in the default history)"},
    {"spool-size", 0, "SIZE", option_size, FIELD(spool_bytes),
     "beyond this the oldest are dropped (64M)"},
    {"max-age", 0, "TIME", option_duration, FIELD(max_age_ns),
     "the age from which the server refuses a profile (1h)"},
    {"timeout", 0, "TIME", option_duration, FIELD(timeout_ns), "for one request (30s)"},
    {0},
};

/* libcurl answers for "localhost" itself, without DNS. */
static bool is_loopback(const char *host)
{
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 &&
            ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

/* Judged by the parser that will also make the connection. A wrong URL may hold a password, so no
 * message quotes it. */
static int finish_url(struct push_settings *settings, struct error *error)
{
    struct curl_library curl;
    int result = curl_library_load(&curl, error);
    if (result < 0)
        return result;
    char *scheme = NULL, *host = NULL, *user = NULL;
    CURLU *url = curl.url();
    bool valid = url && !curl.url_set(url, CURLUPART_URL, settings->url, 0) &&
                 !curl.url_get(url, CURLUPART_SCHEME, &scheme, 0) &&
                 !curl.url_get(url, CURLUPART_HOST, &host, 0);
    bool secure = valid && strcmp(scheme, "https") == 0;
    if (!valid || (!secure && strcmp(scheme, "http") != 0) || strpbrk(settings->url, "?#"))
        result = error_set(error, -EINVAL,
                           "the url must look like http://HOST:4040 or https://HOST/PATH");
    else if (!curl.url_get(url, CURLUPART_USER, &user, 0))
        result = error_set(error, -EINVAL, "the url holds a user; put that in a credentials-file");
    else if (!secure && *settings->credentials_file && !is_loopback(host))
        result = error_set(error, -EINVAL,
                           "credentials are not sent to another host in clear; use an https url");
    else if (!secure && *settings->ca_file)
        result = error_set(error, -EINVAL, "a ca-file goes with an https url");
    settings->may_use_proxy = secure && !is_loopback(host);
    curl.free(scheme), curl.free(host), curl.free(user);
    curl.url_cleanup(url);

    char *end = strchr(settings->url, 0);
    while (end > settings->url && end[-1] == '/')
        *--end = 0;
    if (result == 0 && strcmp(strrchr(strstr(settings->url, "/") + 2, '/') ?: "", INGEST) != 0)
        memcpy(end, INGEST, sizeof INGEST);
    return result;
}

static int finish_labels(struct push_settings *settings, struct error *error)
{
    struct utsname machine = {0};
    uname(&machine);
    for (char *bad; (bad = strpbrk(machine.nodename, ",}"));)
        *bad = '_';
    if (!has_key(&settings->labels, "host") && *machine.nodename)
        add_label(&settings->labels, "host", machine.nodename, NULL);
    for (size_t i = 0; i < settings->kept_labels.count; i++)
        if (has_key(&settings->labels, settings->kept_labels.items[i].key))
            return error_set(error, -EINVAL, "keep-labels has '%s', which every series has already",
                             settings->kept_labels.items[i].key);
    return 0;
}

static int finish_files(struct push_settings *settings, struct error *error)
{
    if (*settings->ca_file && eaccess(settings->ca_file, R_OK) < 0)
        return error_system(error, -errno, "cannot read %s", settings->ca_file);
    if (!*settings->spool) {
        char history[PATH_MAX];
        int result = windows_default_directory(history, error);
        if (result < 0)
            return result;
        snprintf(settings->spool, sizeof settings->spool, "%s/.spool", history);
    }
    struct secret secret;
    return *settings->credentials_file ? secret_read(&secret, settings->credentials_file, error)
                                       : 0;
}

static int finish(void *opaque, struct error *error)
{
    struct push_settings *settings = opaque;
    if (!*settings->url)
        return error_set(error, -EINVAL, "it needs a url, such as http://localhost:4040");
    settings->spool_bytes = settings->spool_bytes ?: DEFAULT_SPOOL_BYTES;
    settings->max_age_ns = settings->max_age_ns ?: 3600 * NS_PER_S;
    settings->timeout_ns = settings->timeout_ns ?: 30 * NS_PER_S;
    if (settings->spool_bytes < MIN_SPOOL_BYTES)
        return error_set(error, -EINVAL, "the spool-size must be at least 64K");
    return finish_url(settings, error) ?: finish_labels(settings, error)
                                       ?: finish_files(settings, error);
}

const struct config_section push_section = {
    .name = "push",
    .keys = keys,
    .settings_bytes = sizeof(struct push_settings),
    .finish = finish,
};
