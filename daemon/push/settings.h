/* The [push] section. The settings hold no pointers, so they can be copied. */
#pragma once

#include <limits.h>

#include "daemon/service/config.h"

/* A series may have 30 labels, and Pyroscope adds ten of its own. */
#define PUSH_MAX_LABELS 12
#define PUSH_MAX_KEPT_LABELS 7
#define PUSH_MAX_TENANT_BYTES 150

struct push_label {
    char key[64], value[256];
};

struct push_labels {
    struct push_label items[PUSH_MAX_LABELS + 1]; /* with room for the host's name */
    size_t count;
};

struct push_settings {
    char url[PATH_MAX]; /* of /ingest, once the section is finished */
    char credentials_file[PATH_MAX], ca_file[PATH_MAX], spool[PATH_MAX];
    char tenant[PUSH_MAX_TENANT_BYTES + 1];
    struct push_labels labels;      /* of every series */
    struct push_labels kept_labels; /* keys that samples keep */
    uint64_t spool_bytes, max_age_ns, timeout_ns;
    bool may_use_proxy; /* only for a TLS tunnel to another host */
};

extern const struct config_section push_section;
