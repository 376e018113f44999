#include "daemon/service/config.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ini.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/text.h"
#include "common/history/name.h"

#define BLANKS " \t"

enum {
    MAX_LINE_BYTES = 4096,
    MAX_LINES = 10000,
    MAX_BLOCKS = 256,
    MAX_KEYS = 64, /* in one section's table */
};

struct parser {
    struct config *config;
    const struct config_section *const *sections;
    FILE *stream;
    unsigned line;
    unsigned key_lines[MAX_KEYS]; /* where the present section has each key, or 0 */
    int failure;
    struct error *error;
};

/* The message goes to the log, and the text may be a password in place of its file's name. */
int config_parse_path(const char *text, void *field, struct error *error)
{
    if (*text != '/')
        return error_set(error, -EINVAL, "this is not an absolute path");
    return option_text(text, field, error);
}

static char *keep(struct parser *parser, const char *text, size_t length)
{
    char *copy = strndup(text, length);
    if (copy && ARRAY_PUSH(&parser->config->texts, copy) == 0)
        return copy;
    free(copy);
    error_system(parser->error, -ENOMEM, "cannot read the line");
    return NULL;
}

static struct config_block *present_block(const struct parser *parser)
{
    size_t count = parser->config->blocks.count;
    return count ? &parser->config->blocks.items[count - 1] : NULL;
}

static int finish_block(struct parser *parser)
{
    const struct config_block *block = present_block(parser);
    int result = block && block->section->finish
                     ? block->section->finish(block->settings, parser->error)
                     : 0;
    if (result < 0)
        parser->line = block->line;
    return result;
}

static const struct config_section *find_section(struct parser *parser, const char *kind)
{
    struct error list = {""};
    for (const struct config_section *const *each = parser->sections; *each; each++) {
        if (!strcasecmp(kind, (*each)->name))
            return *each;
        error_set(&list, 0, "%s%s[%s%s]", list.message, *list.message ? ", " : "", (*each)->name,
                  (*each)->named ? " NAME" : "");
    }
    error_set(parser->error, -EINVAL, "there is no section [%s]; there are %s", kind, list.message);
    return NULL;
}

static int check_block(const struct parser *parser, const struct config_block *block)
{
    const char *kind = block->section->name;
    if (block->section->named != !!block->name)
        return error_set(parser->error, -EINVAL,
                         block->name ? "[%s] takes no name" : "give it a name, as in [%s web]",
                         kind);
    if (block->name && !history_name_is_valid(block->name))
        return error_set(parser->error, -EINVAL, "'%s' is no name: " HISTORY_NAME_RULE,
                         block->name);
    ARRAY_EACH (other, &parser->config->blocks)
        if (other->section == block->section && (!block->name || !strcmp(other->name, block->name)))
            return error_set(parser->error, -EINVAL, "this section is on line %u already",
                             other->line);
    if (parser->config->blocks.count == MAX_BLOCKS)
        return error_set(parser->error, -E2BIG, "a file has at most %d sections", MAX_BLOCKS);
    return 0;
}

/* inih tells of a section only with its keys, and cuts its name short. `text` follows the [. */
static int begin_block(struct parser *parser, const char *text)
{
    int result = finish_block(parser);
    if (result < 0)
        return result;
    const char *end = strchr(text, ']');
    if (!end || !strchr("#;\r", end[1 + strspn(end + 1, BLANKS)]))
        return error_set(parser->error, -EINVAL,
                         "a section is written [name], on a line by itself");
    char *rest = keep(parser, text, end - text);
    if (!rest)
        return -ENOMEM;
    struct config_block block = {.line = parser->line};
    block.section = find_section(parser, strtok_r(rest, BLANKS, &rest) ?: "");
    if (!block.section)
        return -EINVAL;
    block.name = strtok_r(NULL, BLANKS, &rest);
    if (strtok_r(NULL, BLANKS, &rest))
        return error_set(parser->error, -EINVAL, "a name is one word");
    if ((result = check_block(parser, &block)) < 0)
        return result;
    block.settings = calloc(1, block.section->settings_bytes);
    if (!block.settings || ARRAY_PUSH(&parser->config->blocks, block) < 0) {
        free(block.settings);
        return error_system(parser->error, -ENOMEM, "cannot read the section");
    }
    memset(parser->key_lines, 0, sizeof parser->key_lines);
    return 0;
}

static int read_line(struct parser *parser, char *line, size_t room)
{
    size_t length = 0;
    int byte;
    while ((byte = getc(parser->stream)) != EOF && byte != '\n' && length + 1 < room)
        line[length++] = (char)byte;
    line[length] = '\0';
    if (ferror(parser->stream))
        return error_system(parser->error, -errno, "cannot read it");
    if (byte == EOF && !length)
        return 0;
    if (++parser->line > MAX_LINES)
        return error_set(parser->error, -E2BIG, "a file has at most %d lines", MAX_LINES);
    if (strlen(line) < length)
        return error_set(parser->error, -EILSEQ, "this is not text; save the file as UTF-8");
    if (byte != EOF && byte != '\n')
        return error_set(parser->error, -E2BIG, "a line has at most %d bytes", MAX_LINE_BYTES);
    const char *carriage_return = strchr(line, '\r');
    if (carriage_return && carriage_return[strspn(carriage_return, "\r" BLANKS)])
        return error_set(parser->error, -EINVAL, "lines end with LF or CR LF, not with CR alone");
    const char *start = line;
    if (parser->line == 1 && !strncmp(start, TEXT_BYTE_ORDER_MARK, strlen(TEXT_BYTE_ORDER_MARK)))
        start += strlen(TEXT_BYTE_ORDER_MARK);
    while (isspace((unsigned char)*start))
        start++;
    return (*start == '[' ? begin_block(parser, start + 1) : 0) ?: 1;
}

static char *next_line(char *line, int room, void *context)
{
    struct parser *parser = context;
    int result = read_line(parser, line, room);
    parser->failure = result < 0 ? result : 0;
    return result > 0 ? line : NULL;
}

int config_parse_switch(const char *text, void *field, struct error *error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < LENGTH(words); i++) {
        *(bool *)field = i % 2;
        if (!strcasecmp(text, words[i]))
            return 0;
    }
    return error_set(error, -EINVAL, "'%s' is neither yes nor no", text);
}

static const struct option_spec *find_key(struct parser *parser, char *key)
{
    const struct config_section *section = present_block(parser)->section;
    for (char *letter = key; *letter; letter++)
        *letter = (char)(*letter == '_' ? '-' : tolower((unsigned char)*letter));
    struct error list = {""};
    for (const struct option_spec *spec = section->keys; spec->name; spec++) {
        if (!strcmp(key, spec->name))
            return spec;
        error_set(&list, 0, "%s%s%s", list.message, *list.message ? ", " : "", spec->name);
    }
    error_set(parser->error, -EINVAL, "[%s] has no key '%s'; it has %s", section->name, key,
              list.message);
    return NULL;
}

static int set_key(struct parser *parser, const char *name, const char *value)
{
    const struct config_block *block = present_block(parser);
    if (!block)
        return error_set(parser->error, -EINVAL, "'%s' comes before any [section]", name);
    size_t length = strlen(value);
    if (!text_is_valid(value, length))
        return error_set(parser->error, -EILSEQ, "the value is not UTF-8");
    size_t quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    char *key = keep(parser, name, strlen(name));
    const char *text = keep(parser, value + quoted, length - 2 * quoted);
    if (!key || !text)
        return -ENOMEM;
    const struct option_spec *spec = find_key(parser, key);
    if (!spec)
        return -EINVAL;
    unsigned *seen = &parser->key_lines[spec - block->section->keys];
    if (*seen)
        return error_set(parser->error, -EINVAL, "%s is set on line %u already", key, *seen);
    *seen = parser->line;
    void *field = (char *)block->settings + spec->offset;
    bool on;
    if (options_value_is_optional(spec) && config_parse_switch(text, &on, NULL) == 0)
        return on ? spec->parse(NULL, field, parser->error) : 0;
    int result = spec->value ? spec->parse(text, field, parser->error)
                             : config_parse_switch(text, field, parser->error);
    return result < 0 ? error_set(parser->error, result, "%s: %s", key, parser->error->message) : 0;
}

static int take_key(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    struct parser *parser = context;
    parser->failure = set_key(parser, name, value);
    return parser->failure == 0;
}

int config_parse(struct config *config, const struct config_section *const *sections, FILE *stream,
                 const char *name, struct error *error)
{
    *config = (struct config){0};
    struct parser parser = {config, sections, stream, .error = error};
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = "#;";
    ini_max_line = MAX_LINE_BYTES + 1;
    bool stopped = ini_parse_stream(next_line, &parser, take_key, &parser) != 0;
    if (stopped && !parser.failure)
        parser.failure = error_set(error, -EINVAL, "this is neither a [section] nor key = value");
    int result = parser.failure ?: finish_block(&parser);
    if (result == 0)
        return 0;
    config_deinit(config);
    return error_set(error, result, "%s:%u: %s", name, parser.line, error->message);
}

int config_load(struct config *config, const struct config_section *const *sections,
                const char *path, struct error *error)
{
    *config = (struct config){0};
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_system(error, -errno, "cannot open %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s is not a regular file", path);
    FILE *stream = fdopen(fd, "r");
    if (!stream)
        return error_system(error, -errno, "cannot open %s", path);
    take_fd(&fd);
    int result = config_parse(config, sections, stream, path, error);
    fclose(stream);
    return result;
}

void config_deinit(struct config *config)
{
    ARRAY_EACH (block, &config->blocks)
        free(block->settings);
    ARRAY_EACH (text, &config->texts)
        free(*text);
    ARRAY_FREE(&config->blocks);
    ARRAY_FREE(&config->texts);
}

const void *config_find(const struct config *config, const struct config_section *section)
{
    ARRAY_EACH (block, &config->blocks)
        if (block->section == section)
            return block->settings;
    return NULL;
}
