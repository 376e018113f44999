/* Posts parcels over one connection, and judges the replies. One thread at a time. */
#pragma once

#include <stdatomic.h>

#include "daemon/push/curl_library.h"
#include "daemon/push/parcel.h"

enum delivery_outcome {
    DELIVERY_DONE,
    DELIVERY_UNANSWERED, /* no reply: to be tried again */
    DELIVERY_DEFERRED,   /* 408, 429 or 5xx: the same */
    DELIVERY_BARRED,     /* a redirect, wrong credentials or a wrong URL: no parcel would pass */
    DELIVERY_REJECTED,   /* this parcel never will */
};

struct delivery {
    enum delivery_outcome outcome;
    uint64_t retry_after_ns; /* as the server asks, or 0 */
    struct error trouble;    /* free of credentials */
};

struct courier {
    struct curl_library curl;
    CURL *handle;
    _Atomic uint64_t
        give_up_ns; /* any thread may set it, to end a request within a second of then */
};

int courier_init(struct courier *courier, struct error *error);
void courier_deinit(struct courier *courier);

struct delivery courier_post(struct courier *courier, const struct push_settings *settings,
                             const struct parcel *parcel);
