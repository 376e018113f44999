#include "common/base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utf8proc.h>

#include "common/base/cleanup.h"

#define REPLACEMENT "\xef\xbf\xbd"
#define ELLIPSIS "..."
#define MIN_HEAD_COLUMNS 10 /* a few letters from each end would say nothing */

struct glyph {
    size_t bytes, columns;
    bool valid, safe;
};

static bool is_safe(int32_t point)
{
    bool reorders = (point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    utf8proc_category_t category = utf8proc_category(point);
    return !reorders && category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_ZL &&
           category != UTF8PROC_CATEGORY_ZP;
}

static inline bool is_plain(char byte)
{
    return byte >= ' ' && byte <= '~';
}

static inline struct glyph glyph_at(const char *text, const char *end)
{
    if (is_plain(*text))
        return (struct glyph){1, 1, true, true};
    int32_t point;
    utf8proc_ssize_t bytes = utf8proc_iterate((const uint8_t *)text, end - text, &point);
    if (bytes <= 0 || point == 0)
        return (struct glyph){1, 1, false, false};
    bool safe = is_safe(point);
    return (struct glyph){(size_t)bytes, safe ? (size_t)utf8proc_charwidth(point) : 1, true, safe};
}

bool text_is_valid(const char *text, size_t length)
{
    for (const char *end = text + length; text < end;) {
        struct glyph glyph = glyph_at(text, end);
        if (!glyph.valid)
            return false;
        text += glyph.bytes;
    }
    return true;
}

char *text_repair(const char *text, size_t length)
{
    char *repaired = malloc(length * strlen(REPLACEMENT) + 1);
    if (!repaired)
        return NULL;
    char *next = repaired;
    for (const char *end = text + length; text < end;) {
        struct glyph glyph = glyph_at(text, end);
        next = glyph.valid ? mempcpy(next, text, glyph.bytes) : stpcpy(next, REPLACEMENT);
        text += glyph.bytes;
    }
    *next = '\0';
    return repaired;
}

const char *text_after_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

bool text_take_word(const char **text, const char *word)
{
    const char *at = text_after_blanks(*text);
    size_t length = strlen(word);
    if (strncasecmp(at, word, length) != 0 || isalpha((unsigned char)at[length]))
        return false;
    *text = at + length;
    return true;
}

/* Passes over as much as fits in `limit` columns, and returns its width. */
static size_t advance(const char **text, const char *end, size_t limit)
{
    size_t width = 0;
    while (*text < end) {
        struct glyph glyph = glyph_at(*text, end);
        if (width + glyph.columns > limit)
            break;
        width += glyph.columns;
        *text += glyph.bytes;
    }
    return width;
}

static void show(FILE *stream, const char *text, const char *end)
{
    const char *run = text;
    while (text < end) {
        struct glyph glyph = glyph_at(text, end);
        if (!glyph.safe) {
            fwrite(run, 1, (size_t)(text - run), stream);
            fputc('?', stream);
            run = text + glyph.bytes;
        }
        text += glyph.bytes;
    }
    fwrite(run, 1, (size_t)(end - run), stream);
}

size_t text_width(const char *text)
{
    return advance(&text, text + strlen(text), SIZE_MAX);
}

void text_write(FILE *stream, const char *text)
{
    show(stream, text, text + strlen(text));
}

size_t text_write_fitted(FILE *stream, const char *text, size_t columns)
{
    size_t plain = 0;
    while (is_plain(text[plain]))
        plain++;
    if (!text[plain] && plain <= columns) { /* as nearly every name is */
        fwrite(text, 1, plain, stream);
        return plain;
    }
    const char *end = text + strlen(text), *cut = text;
    size_t width = text_width(text);
    if (width <= columns || columns <= strlen(ELLIPSIS)) {
        width = advance(&cut, end, columns);
        show(stream, text, cut);
        return width;
    }
    /* Both ends tell functions apart: the namespace, and the method or address. */
    size_t room = columns - strlen(ELLIPSIS),
           head = advance(&cut, end, MAX((room + 1) / 2, MIN(room, MIN_HEAD_COLUMNS)));
    show(stream, text, cut);
    fputs(ELLIPSIS, stream);
    size_t tail = width - head;
    while (tail > room - head) {
        struct glyph glyph = glyph_at(cut, end);
        tail -= glyph.columns;
        cut += glyph.bytes;
    }
    show(stream, cut, end);
    return head + strlen(ELLIPSIS) + tail;
}

char *text_fitted(const char *text, size_t columns)
{
    AUTO_FREE char *shown = NULL;
    size_t length;
    FILE *stream = open_memstream(&shown, &length);
    if (!stream)
        return NULL;
    text_write_fitted(stream, text, columns);
    return fclose(stream) == 0 ? TAKE(shown) : NULL;
}

void text_write_padded(FILE *stream, const char *text, size_t columns)
{
    fprintf(stream, "%*s", (int)(columns - text_write_fitted(stream, text, columns)), "");
}

void text_write_wrapped(FILE *stream, const char *text, size_t indent, size_t columns)
{
    const char *end = text + strlen(text);
    size_t room = columns > indent + 2 ? columns - indent : 2;
    for (;;) {
        const char *cut = text;
        advance(&cut, end, room);
        const char *space = cut < end ? memrchr(text, ' ', (size_t)(cut - text) + 1) : NULL;
        if (space && space > text)
            cut = space;
        show(stream, text, cut);
        fputc('\n', stream);
        text = cut + strspn(cut, " ");
        if (text == end)
            return;
        fprintf(stream, "%*s", (int)indent, "");
    }
}

static bool is_all_safe(const char *text, const char *end)
{
    for (struct glyph glyph; text < end; text += glyph.bytes) {
        glyph = glyph_at(text, end);
        if (!glyph.safe)
            return false;
    }
    return true;
}

void text_write_shell_word(FILE *stream, const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@";
    if (*text && !text[strspn(text, plain)]) {
        fputs(text, stream);
        return;
    }
    bool escaped = !is_all_safe(text, text + strlen(text));
    fputs(escaped ? "$'" : "'", stream);
    for (; *text; text++) {
        if (escaped && !strchr(plain, *text))
            fprintf(stream, "\\%03o", (unsigned char)*text);
        else if (*text == '\'')
            fputs("'\\''", stream);
        else
            fputc(*text, stream);
    }
    fputc('\'', stream);
}
