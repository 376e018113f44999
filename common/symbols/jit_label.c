#include "common/symbols/jit_label.h"

#include <stdio.h>
#include <string.h>

#include "common/base/cleanup.h"

/* `Map.size` out of `int Map.size()`. */
static void describe_java(struct string_pool *strings, const char *symbol,
                          struct profile_function *function)
{
    const char *start = strchr(symbol, ' '), *end = strchr(symbol, '(');
    if (!start || !end || start + 1 >= end)
        return;
    function->name = string_pool_intern_bytes(strings, start + 1, end - start - 1);
    function->system_name = string_pool_intern(strings, symbol);
}

/* What follows V8's kind of code and its mark for the compiler's tier; NULL unless it is a
 * function of JavaScript. */
static const char *without_tier(const char *symbol)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        size_t length = strlen(kinds[i]);
        if (strncmp(symbol, kinds[i], length) == 0)
            return symbol + length + strspn(symbol + length, "~^+*'");
    }
    return NULL;
}

/* A name may have spaces ("get size") and so may a path, but only the path starts as one. */
static const char *space_before_script(const char *text)
{
    return strstr(text, " /") ?: strstr(text, " file://") ?: strrchr(text, ' ');
}

/* Where the `:12` starts that the text up to `end` ends in; NULL if there is none. */
static const char *last_number(const char *start, const char *end)
{
    const char *colon = memrchr(start, ':', end - start);
    return colon && colon + 1 < end && colon + 1 + strspn(colon + 1, "0123456789") == end ? colon
                                                                                          : NULL;
}

/* `parse lexer.js:12` out of `JS:*parse /src/lexer.js:12:7`. Names alone repeat too often. Node 18
 * gives no column. */
static void describe_javascript(struct string_pool *strings, const char *symbol,
                                struct profile_function *function)
{
    const char *text = without_tier(symbol), *space = text ? space_before_script(text) : NULL;
    const char *end = strchr(symbol, '\0'), *last = space ? last_number(space, end) : NULL;
    if (!last)
        return;
    const char *line = last_number(space, last) ?: last, *column = line == last ? end : last;
    const char *path = space + 1;
    if (strncmp(path, "file://", strlen("file://")) == 0 && line > path + strlen("file://"))
        path += strlen("file://");
    const char *slash =
        strncmp(path, "node:", strlen("node:")) == 0 ? NULL : memrchr(path, '/', line - path);
    const char *script = slash ? slash + 1 : path;
    char *name;
    if (asprintf(&name, "%.*s%s %.*s", (int)(space - text), text,
                 space == text ? "(anonymous)" : "", (int)(column - script), script) < 0)
        return;
    function->name = string_pool_intern(strings, name);
    function->system_name = string_pool_intern(strings, space == text ? space + 1 : text);
    function->file = string_pool_intern_bytes(strings, path, line - path);
    free(name);
}

uint32_t jit_label_function(struct profile *profile, uint32_t module, enum jit_runtime runtime,
                            const char *symbol)
{
    struct profile_function function = {.module = module, .kind = FUNCTION_NAMED};
    /* V8 is also in programs of other names, such as Chromium and Electron. */
    (runtime == RUNTIME_JVM ? describe_java : describe_javascript)(&profile->strings, symbol,
                                                                   &function);
    function.name = function.name ?: string_pool_intern(&profile->strings, symbol);
    return profile->strings.failure ? PROFILE_NONE : profile_intern_function(profile, &function);
}
