#include "common/format/import.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/cleanup.h"
#include "common/format/input.h"
#include "common/format/readers.h"
#include "common/profile/filter.h"
#include "common/profile/limits.h"
#include "common/profile/metric.h"
#include "common/profile/snapshot.h"

#define READABLE "profctl opens msgpack snapshots, pprof and folded stacks"
#define SNIFF_BYTES 4096
#define MAGIC(text) text, sizeof(text) - 1

/* What people may take for a profile that can be opened. */
static const struct stranger {
    const char *magic;
    size_t length;
    const char *description;
} strangers[] = {
    {MAGIC("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"),
     "a legacy gperftools CPU profile; convert it with `pprof -proto PROGRAM FILE > out.pb.gz`"},
    {MAGIC("\0\0\0\0\3\0\0\0\0\0\0\0"), "a legacy gperftools CPU profile of a 32-bit program; "
                                        "convert it with `pprof -proto PROGRAM FILE > out.pb.gz`"},
    {MAGIC("heap profile:"),
     "a legacy gperftools heap profile; convert it with `pprof -proto PROGRAM FILE > out.pb.gz`"},
    {MAGIC("PERFILE2"), "a perf.data file; fold it with `perf script | stackcollapse-perf.pl`"},
    {MAGIC("\177ELF"), "a program or a core file; " READABLE},
    {MAGIC("{\""), "JSON; " READABLE},
    {MAGIC("{\n"), "JSON; " READABLE},
    {MAGIC("<!"), "a web page; " READABLE},
    {MAGIC("<?xml"), "XML or SVG; " READABLE},
};

int import_begin(struct profile *profile, const char *format, const char *name)
{
    profile->recording.imported = true;
    profile->recording.engine = string_pool_intern(&profile->strings, format);
    struct profile_process process = {.name = string_pool_intern(&profile->strings, name)};
    struct profile_thread thread = {.name = string_pool_intern(&profile->strings, "all threads")};
    return ARRAY_PUSH(&profile->processes, process) ?: ARRAY_PUSH(&profile->threads, thread);
}

enum profile_function_kind import_kind_of(const char *name)
{
    if (strcmp(name, PROFILE_UNSAMPLED) == 0 || strcmp(name, PROFILE_TRUNCATED) == 0 ||
        strcmp(name, FILTER_EXCLUDED) == 0)
        return FUNCTION_SYNTHETIC;
    return strcmp(name, "[unknown]") == 0 || strstr(name, "+0x") ? FUNCTION_UNNAMED
                                                                 : FUNCTION_NAMED;
}

static int read_plain(struct profile *profile, const void *bytes, size_t length,
                      const struct import_options *options, struct error *warning,
                      struct error *error)
{
    if (length == 0)
        return error_set(error, -EBADMSG, "it is empty");
    if (snapshot_recognize(bytes, length))
        return snapshot_decode(profile, bytes, length, error)
                   ?: metric_choose(profile, options->metric, error);
    for (const struct stranger *known = strangers; known < strangers + LENGTH(strangers); known++)
        if (length >= known->length && memcmp(bytes, known->magic, known->length) == 0)
            return error_set(error, -EBADMSG, "this is %s", known->description);

    bool is_pprof = pprof_recognize(bytes, length);
    if (!is_pprof && memchr(bytes, 0, MIN(length, SNIFF_BYTES)))
        return error_set(error, -EBADMSG, "it is damaged, or in an unknown format; " READABLE);
    int result =
        (is_pprof ? pprof_read : folded_read)(profile, bytes, length, options, warning, error);
    if (!result && !is_pprof)
        result = metric_choose(profile, options->metric, error);
    result = result ?: profile->strings.failure ?: limits_check_frames(profile, error);
    profile_drop_indexes(profile);
    profile_sum_totals(profile);
    return result;
}

int import_bytes(struct profile *profile, const void *bytes, size_t length,
                 const struct import_options *options, struct error *warning, struct error *error)
{
    *profile = (struct profile){0};
    AUTO(input_deinit) struct input inflated = {0};
    AUTO(input_deinit) struct input converted = {0};
    int result = 0;
    if (input_is_gzip(bytes, length)) {
        result = input_gunzip(&inflated, bytes, length, error);
        bytes = inflated.bytes.items;
        length = inflated.bytes.count;
    }
    if (!result && input_is_utf16(bytes, length)) {
        result = input_from_utf16(&converted, bytes, length, error);
        bytes = converted.bytes.items;
        length = converted.bytes.count;
    }
    result = result ?: read_plain(profile, bytes, length, options, warning, error);
    if (result < 0)
        profile_deinit(profile);
    return result == -ENOMEM ? error_system(error, result, "cannot read it") : result;
}

int import_file(struct profile *profile, const char *path, struct import_options options,
                struct error *warning, struct error *error)
{
    *profile = (struct profile){0};
    bool standard = strcmp(path, "-") == 0;
    const char *name = standard ? "standard input" : path;
    AUTO_CLOSE int fd = standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, -errno, "cannot open %s", name);
    if (isatty(fd))
        return error_set(error, -EINVAL, "%s is a terminal; name a file, or pipe one in", name);
    AUTO(input_deinit) struct input input = {0};
    struct error cause = {"out of memory"}, remark = {""};
    options.name = basename(name);
    int result = input_read(&input, fd, &cause)
                     ?: import_bytes(profile, input.bytes.items, input.bytes.count, &options,
                                     &remark, &cause);
    if (result < 0)
        return error_set(error, result, "%s: %s", name, cause.message);
    return *remark.message ? error_set(warning, 0, "%s: %s", name, remark.message) : 0;
}
