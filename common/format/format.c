#include "common/format/format.h"

#include <errno.h>
#include <string.h>

#include "common/format/writers.h"
#include "common/profile/snapshot.h"

static int write_chunk(void *stream, const char *bytes, size_t length)
{
    return fwrite(bytes, 1, length, stream) == length ? 0 : -EIO;
}

static int msgpack_write(FILE *stream, const struct profile *profile,
                         const struct format_options *options, struct error *error)
{
    (void)options, (void)error;
    int result = snapshot_encode(profile, write_chunk, stream);
    return result == -EIO ? 0 : result;
}

/* The first whose extension fits is taken, so speedscope's precedes the plain ".json". */
static const struct format formats[] = {
    {"msgpack", {".msgpack"}, .binary = true, .keeps_metrics = true, .write = msgpack_write},
    {"folded", {".folded", ".collapsed", ".txt"}, .write = folded_write},
    {"pprof", {".pb.gz", ".pprof", ".prof", ".pb"}, .binary = true, .write = pprof_write},
    {"speedscope",
     {".speedscope.json", ".speedscope"},
     .opener = "npx speedscope",
     .write = speedscope_write},
    {"gecko",
     {".json", ".gecko"},
     .opener = "npx @firefox-devtools/profiler-cli load",
     .write = gecko_write},
    {"html", {".html", ".htm"}, .opener = "xdg-open", .write = html_write},
    {"svg", {".svg"}, .opener = "xdg-open", .write = svg_write},
};

bool format_has_extension(const struct format *format, const char *path)
{
    size_t length = strlen(path);
    for (const char *const *extension = format->extensions; *extension; extension++)
        if (length >= strlen(*extension) &&
            strcasecmp(path + length - strlen(*extension), *extension) == 0)
            return true;
    return false;
}

int format_choose(const char *name, const char *path, const struct format **format,
                  struct error *error)
{
    for (*format = formats; *format < formats + LENGTH(formats); ++*format)
        if (name ? strcasecmp(name, (*format)->name) == 0
                 : path && format_has_extension(*format, path))
            return 0;
    *format = formats;
    return name ? error_set(error, -EINVAL, "unknown format '%s'; choose " FORMAT_NAMES, name) : 0;
}

int format_open(const struct format *format, struct output_file *file, const char *path,
                struct error *error)
{
    int result = output_file_open(file, path, error);
    if (result < 0 || !format->binary || !output_file_is_terminal(file))
        return result;
    output_file_deinit(file);
    return error_set(error, -EINVAL,
                     "%s is binary, and is not written to a terminal; use -o FILE, redirect the "
                     "output, or choose --format folded",
                     format->name);
}

int format_save(const struct format *format, struct output_file *file,
                const struct profile *profile, const struct format_options *options,
                struct error *error)
{
    int result =
        format->write(file->stream, profile, options ?: &(struct format_options){0}, error);
    if (result == -ENOMEM)
        return error_system(error, result, "cannot write %s", file->name);
    return result ?: output_file_commit(file, error);
}
