#include "common/symbols/demangle.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#include <libiberty/demangle.h>

#include "common/base/array.h"
#include "common/base/cleanup.h"

/* libiberty keeps some 100 bytes on the stack for each byte of a symbol. */
#define MAX_SYMBOL_BYTES 8192
#define MAX_NAME_BYTES 65536

struct output {
    ARRAY(char) text;
    jmp_buf too_long; /* back-references let a short symbol stand for gigabytes */
};

static void append(const char *piece, size_t bytes, void *argument)
{
    struct output *output = argument;
    size_t count = output->text.count + bytes;
    if (count >= MAX_NAME_BYTES || ARRAY_RESERVE(&output->text, count + 1) < 0)
        longjmp(output->too_long, 1);
    if (bytes)
        memcpy(output->text.items + output->text.count, piece, bytes);
    output->text.items[output->text.count = count] = '\0';
}

static bool run_libiberty(const char *symbol, int options, struct output *output)
{
    if (setjmp(output->too_long))
        return false;
    /* Rust comes first, since its older symbols are valid C++ too. */
    if (rust_demangle_callback(symbol, options, append, output))
        return output->text.count;
    output->text.count = 0;
    return cplus_demangle_v3_callback(symbol, options | DMGL_NO_RECURSE_LIMIT, append, output) &&
           output->text.count;
}

static bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R') &&
           strlen(symbol) <= MAX_SYMBOL_BYTES;
}

/* NULL if it is not a mangled name. A PLT stub's ending is carried over. */
static char *demangle(const char *symbol, int options)
{
    if (!is_mangled(symbol))
        return NULL;
    const char *ending = strchrnul(symbol, '@');
    AUTO_FREE char *bare = strndup(symbol, ending - symbol);
    struct output output = {0};
    char *name = NULL;
    if (bare && run_libiberty(bare, options, &output) &&
        asprintf(&name, "%s%s", output.text.items, ending) < 0)
        name = NULL;
    ARRAY_FREE(&output.text);
    return name;
}

char *demangle_full(const char *symbol)
{
    return demangle(symbol, DMGL_PARAMS | DMGL_ANSI) ?: strdup(symbol);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte & 0x80;
}

/* How many bytes at `text` name an operator whose sign could be taken for a bracket. */
static size_t operator_bytes(const char *text)
{
    static const char *const signs[] = {"<=>", "<<=", ">>=", "->*", "<<", ">>",
                                        "<=",  ">=",  "->",  "()",  "<",  ">"};
    size_t word = strlen("operator");
    for (size_t i = 0; *text == 'o' && starts_with(text, "operator") && i < LENGTH(signs); i++)
        if (starts_with(text + word, signs[i]))
            return word + strlen(signs[i]);
    return 0;
}

/* What follows the bracketed group at `text`, or NULL if that does not end. Within parentheses an
 * angle may be a comparison, so only the outermost kind of bracket counts there. */
static const char *skip_group(const char *text)
{
    size_t angles = 0, parentheses = 0;
    for (; *text; text++) {
        size_t skipped = operator_bytes(text);
        if (skipped)
            text += skipped - 1;
        else if (starts_with(text, "->"))
            text++;
        else if (*text == '(' || (*text == ')' && parentheses))
            parentheses += *text == '(' ? 1 : -1;
        else if (!parentheses && (*text == '<' || *text == '>'))
            angles += *text == '<' ? 1 : -1;
        if (!angles && !parentheses)
            return text + 1;
    }
    return NULL;
}

/* Drops each bracketed group that follows a word. Rust's `<T as Trait>::f` and `::<impl T>::f`, and
 * `(anonymous namespace)`, follow none. */
static void drop_arguments(char *name)
{
    char *kept = name;
    bool after_word = false;
    for (const char *next = name; *next;) {
        size_t sign = operator_bytes(next);
        const char *group = next;
        if (after_word && (starts_with(next, " <") && !is_word_byte(kept[-1])))
            group++; /* as in `operator< <int>` */
        else if (starts_with(next, "::<") && !starts_with(next, "::<impl "))
            group += 2;
        if (after_word && (*group == '<' || *group == '(' || starts_with(group, "[abi:"))) {
            const char *end = *group == '[' ? strchr(group, ']') : skip_group(group);
            if (!end) {
                memmove(kept, next, strlen(next) + 1);
                return;
            }
            next = end + (*group == '[');
            next += *group == '(' && starts_with(next, " const::") ? strlen(" const") : 0;
            continue;
        }
        after_word = sign || is_word_byte(*next) || *next == '}';
        memmove(kept, next, sign ?: 1);
        kept += sign ?: 1;
        next += sign ?: 1;
    }
    *kept = '\0';
}

static void drop_copy_suffix(char *symbol)
{
    static const char *const suffixes[] = {".cold",     ".part.", ".isra.",   ".constprop.",
                                           ".lto_priv", ".llvm.", ".__uniq.", ".localalias"};
    for (size_t i = 0; i < LENGTH(suffixes) && strchr(symbol, '.'); i++) {
        char *found = strstr(symbol, suffixes[i]);
        const char *after = found ? found + strlen(suffixes[i]) : "";
        if (found && found != symbol &&
            (!*after || *after == '.' || isdigit((unsigned char)*after) ||
             strcmp(suffixes[i], ".llvm.") == 0))
            *found = '\0';
    }
}

static char *shorten(const char *symbol, bool from_source)
{
    AUTO_FREE char *plain = strdup(symbol);
    if (!plain)
        return NULL;
    drop_copy_suffix(plain);
    char *demangled = demangle(plain, DMGL_NO_OPTS), *name = demangled ?: TAKE(plain);
    if (demangled || from_source)
        drop_arguments(name);
    return name;
}

char *demangle_short(const char *symbol)
{
    return shorten(symbol, false);
}

char *demangle_short_source(const char *name)
{
    return shorten(name, true);
}
