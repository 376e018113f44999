#include "daemon/push/parcel.h"

#include <endian.h>
#include <errno.h>
#include <event2/http.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/format/gzip.h"
#include "common/format/pprof_split.h"
#include "common/profile/metric.h"

/* Pyroscope's default limits. The size is half of the burst that its rate limit allows. */
#define MAX_BYTES (1 << 20)
#define MAX_SAMPLES 16000
#define MAX_DEPTH 1000
#define MAX_TEXT_BYTES 2048

#define SERIES_LIFE_NS (3600 * NS_PER_S)
/* A profile's age counts from its start, which would leave a long window no time to arrive. */
#define MAX_BACKDATING_NS (600 * NS_PER_S)

struct making {
    const struct parcel_maker *maker;
    char *name;    /* of the series, encoded for a URL */
    uint64_t hash; /* of that and the metric */
    uint64_t now_ns, end_unix_ns;
};

static bool budget_admits(struct series_budget *budget, uint64_t hash, uint64_t now_ns)
{
    size_t chosen = 0;
    for (size_t i = 0; i < PARCEL_MAX_SERIES && budget->series[chosen].hash != hash; i++)
        if (budget->series[i].hash == hash ||
            budget->series[i].seen_ns < budget->series[chosen].seen_ns)
            chosen = i;
    uint64_t seen_ns = budget->series[chosen].seen_ns;
    if (budget->series[chosen].hash != hash && seen_ns && now_ns - seen_ns < SERIES_LIFE_NS)
        return false;
    budget->series[chosen].hash = hash;
    budget->series[chosen].seen_ns = now_ns;
    return true;
}

static void choose_labels(void *context, struct pprof_label *labels, size_t count)
{
    const struct making *making = context;
    const struct push_labels *wanted = &making->maker->settings->kept_labels;
    uint64_t hashes[PUSH_MAX_KEPT_LABELS + 1] = {making->hash};
    bool any = false;
    for (size_t k = 0; k < wanted->count; k++) {
        const char *key = wanted->items[k].key;
        for (struct pprof_label *label = labels; label < labels + count; label++) {
            if (label->key_bytes == strlen(key) && memcmp(label->key, key, label->key_bytes) == 0) {
                hashes[1 + k] = hash_bytes(label->value, label->value_bytes);
                any = label->kept = true;
            }
        }
    }
    struct series_budget *budget = making->maker->budget;
    if (!any || budget_admits(budget, hash_bytes(hashes, sizeof hashes), making->now_ns))
        return;
    budget->stripped_samples++;
    for (size_t i = 0; i < count; i++)
        labels[i].kept = false;
}

static int wrap(void *context, const void *message, size_t message_bytes, uint64_t time_unix_ns)
{
    const struct making *making = context;
    AUTO_FREE char *bytes = NULL;
    size_t length;
    FILE *stream = open_memstream(&bytes, &length);
    if (!stream)
        return -ENOMEM;
    fprintf(stream, "name=%s&format=pprof&spyName=profd&from=%" PRIu64 "&until=%" PRIu64 "\n",
            making->name, time_unix_ns / NS_PER_S,
            MAX(making->end_unix_ns, time_unix_ns) / NS_PER_S + 1);
    bool failed = gzip_write(stream, message, message_bytes) < 0 || ferror(stream);
    if (fclose(stream) != 0 || failed)
        return -ENOMEM;
    making->maker->take(making->maker->context, TAKE(bytes), length, time_unix_ns);
    return 0;
}

/* The characters of a service's name are among those that Pyroscope allows. */
static char *name_series(const char *service, const struct push_labels *labels)
{
    char name[PATH_MAX + sizeof *labels];
    size_t used = snprintf(name, PATH_MAX, "%s{", service);
    for (size_t i = 0; i < labels->count; i++)
        used += snprintf(name + used, sizeof name - used, "%s%s=%s", i ? "," : "",
                         labels->items[i].key, labels->items[i].value);
    snprintf(name + used, sizeof name - used, "}");
    return evhttp_encode_uri(name);
}

static int make_metric(struct making *making, const struct profile *window, const char *metric)
{
    AUTO(profile_deinit) struct profile copy = {0};
    if (metric) {
        int result = profile_copy(&copy, window) ?: metric_choose(&copy, metric, NULL);
        if (result == -ENOENT)
            return 0;
        if (result < 0 || metric_apply(&copy) < 0)
            return -ENOMEM;
    }
    making->hash++;
    uint64_t start_ns = making->end_unix_ns - MIN(window->recording.duration_ns, MAX_BACKDATING_NS);
    struct pprof_split split = {MAX_BYTES, MAX_SAMPLES,   MAX_DEPTH, MAX_TEXT_BYTES,
                                start_ns,  choose_labels, wrap,      making};
    return pprof_split(&split, metric ? &copy : window);
}

int parcel_make(const struct parcel_maker *maker, const char *service, const struct profile *window)
{
    AUTO_FREE char *name = name_series(service, &maker->settings->labels);
    if (!name)
        return -ENOMEM;
    struct making making = {maker, name, hash_bytes(name, strlen(name)), clock_now_ns(),
                            window->recording.start_unix_ns + window->recording.duration_ns};
    return make_metric(&making, window, NULL) ?: make_metric(&making, window, "wall")
                                              ?: make_metric(&making, window, "heap-live");
}

bool parcel_open(struct parcel *parcel, const char *bytes, size_t length)
{
    uint32_t size; /* gzip ends with it */
    const char *line_end = memchr(bytes, '\n', length);
    if (!line_end || (size_t)(bytes + length - line_end) <= sizeof size)
        return false;
    memcpy(&size, bytes + length - sizeof size, sizeof size);
    *parcel = (struct parcel){bytes, line_end + 1, line_end - bytes, bytes + length - line_end - 1,
                              MIN(le32toh(size), MAX_BYTES)};
    return true;
}
