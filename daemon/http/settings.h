/* The [http] section. The settings can be copied, but for `token_file`. */
#pragma once

#include <netdb.h>

#include "daemon/service/config.h"
#include "daemon/service/secret.h"

struct http_address {
    struct sockaddr_storage socket;
    socklen_t length;
};

struct http_settings {
    struct http_address address;
    const char *token_file;
    struct secret token;
    uint64_t timeout_ns;
};

extern const struct config_section http_section;
