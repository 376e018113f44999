/* libcurl, loaded on first use: linked in, it would add its TLS stack to every start of profd. */
#pragma once

#include <curl/curl.h>

#include "common/base/error.h"

#define CURL_FUNCTIONS(EACH)                                                                       \
    EACH(global_init)                                                                              \
    EACH(free)                                                                                     \
    EACH(easy_init)                                                                                \
    EACH(easy_reset)                                                                               \
    EACH(easy_setopt)                                                                              \
    EACH(easy_perform)                                                                             \
    EACH(easy_getinfo)                                                                             \
    EACH(easy_strerror)                                                                            \
    EACH(easy_cleanup)                                                                             \
    EACH(slist_append)                                                                             \
    EACH(slist_free_all)                                                                           \
    EACH(url)                                                                                      \
    EACH(url_set)                                                                                  \
    EACH(url_get)                                                                                  \
    EACH(url_cleanup)

#define CURL_MEMBER(name) __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses) */

struct curl_library {
    CURL_FUNCTIONS(CURL_MEMBER)
};

/* It stays loaded for good. */
int curl_library_load(struct curl_library *curl, struct error *error);
