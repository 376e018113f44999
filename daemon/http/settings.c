#include "daemon/http/settings.h"

#include <errno.h>
#include <string.h>

#include "common/base/clock.h"

#define FIELD(name) offsetof(struct http_settings, name)
#define DEFAULT_PORT "6061"
#define LOOPBACK "127.0.0.1"
#define MIN_TOKEN_BYTES 16

/* Only an address that is spelled out opens the port to other machines. */
static int parse_address(const char *text, void *field, struct error *error)
{
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    int bracket = colon && *text == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - text) - 2 * bracket : 0,
             text + bracket);
    bool local = !*host || strcasecmp(host, "localhost") == 0;
    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                     .ai_family = bracket && !local ? AF_INET6 : AF_INET,
                                     .ai_socktype = SOCK_STREAM};
    uint32_t number;
    if (options_number(port, 0, UINT16_MAX, &number, NULL) < 0 ||
        getaddrinfo(local ? LOOPBACK : host, port, &hints, &found) != 0)
        return error_set(error, -EINVAL,
                         "'%s' is not a port or an address such as 0.0.0.0:6061 or [::1]:6061",
                         text);
    struct http_address *address = field;
    address->length = found->ai_addrlen;
    memcpy(&address->socket, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

static const struct option_spec keys[] = {
    {"listen", 0, "ADDRESS", parse_address, FIELD(address),
     "IP:PORT, or a port on loopback, where 0 picks a free one (" LOOPBACK ":" DEFAULT_PORT ")"},
    {"token-file", 0, "FILE", config_parse_path, FIELD(token_file),
     "holds the token that every request must carry; read at each reload"},
    {"timeout", 0, "TIME", option_duration, FIELD(timeout_ns),
     "for a client to send its request, and again to read the reply (10s)"},
    {0},
};

static int finish(void *opaque, struct error *error)
{
    struct http_settings *settings = opaque;
    if (!settings->token_file)
        return error_set(error, -EINVAL,
                         "it needs a token-file, since every local user can reach a port; make one "
                         "with `(umask 077; openssl rand -hex 16 >FILE)`");
    int result = secret_read(&settings->token, settings->token_file, error);
    if (result == 0 && strlen(settings->token.text) < MIN_TOKEN_BYTES)
        return error_set(error, -EINVAL, "the token in %s must have at least %d characters",
                         settings->token_file, MIN_TOKEN_BYTES);
    settings->timeout_ns = settings->timeout_ns ?: 10 * NS_PER_S;
    if (result == 0 && !settings->address.length)
        result = parse_address(DEFAULT_PORT, &settings->address, error);
    return result;
}

const struct config_section http_section = {
    .name = "http",
    .keys = keys,
    .settings_bytes = sizeof(struct http_settings),
    .finish = finish,
};
