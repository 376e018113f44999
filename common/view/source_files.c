#include "common/view/source_files.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"

#define MAX_SOURCE_BYTES (16 << 20)

/* Looks before it opens: to open a device or a pipe is an act in itself. */
static char *read_text(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || !status.st_size ||
        status.st_size > MAX_SOURCE_BYTES)
        return NULL;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_FREE char *bytes = malloc((size_t)status.st_size);
    ssize_t length = fd >= 0 && bytes ? read(fd, bytes, (size_t)status.st_size) : -1;
    return length > 0 ? text_repair(bytes, (size_t)length) : NULL;
}

static char *find_text(const char *directory, const char *path)
{
    for (const char *end = path; directory && *end; end = strchrnul(end + 1, '/')) {
        char candidate[PATH_MAX];
        if (snprintf(candidate, sizeof candidate, "%s/%s", directory, end) >= PATH_MAX)
            break;
        char *text = read_text(candidate);
        if (text)
            return text;
    }
    return read_text(path);
}

static void split_lines(struct source_file *file)
{
    for (char *rest = file->text; rest;) {
        char *line = strsep(&rest, "\n"), *end = line + strlen(line);
        while (end > line && isspace((unsigned char)end[-1]))
            *--end = '\0';
        line += strspn(line, " \t");
        for (char *tab = strchr(line, '\t'); tab; tab = strchr(tab, '\t'))
            *tab = ' ';
        if (ARRAY_PUSH(&file->offsets, (uint32_t)(line - file->text)) < 0)
            return;
    }
}

const char *source_files_line(struct source_files *files, const struct profile *profile,
                              uint32_t path, uint32_t line)
{
    if (!path || !line)
        return NULL;
    uint32_t row = map_get(&files->index, path);
    if (row == MAP_ABSENT) {
        row = (uint32_t)files->files.count;
        if (ARRAY_PUSH(&files->files, (struct source_file){0}) < 0 ||
            map_put(&files->index, path, row) < 0)
            return NULL;
        files->files.items[row].text = find_text(files->directory, profile_text(profile, path));
        split_lines(&files->files.items[row]);
    }
    const struct source_file *file = &files->files.items[row];
    return line <= file->offsets.count ? file->text + file->offsets.items[line - 1] : NULL;
}

void source_files_deinit(struct source_files *files)
{
    ARRAY_EACH (file, &files->files) {
        free(file->text);
        ARRAY_FREE(&file->offsets);
    }
    ARRAY_FREE(&files->files);
    map_deinit(&files->index);
}
