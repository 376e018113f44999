/* Text from outside (names of functions, threads and files), made safe to store and to show.
 *
 * "Shown" text has `?` in place of control characters, direction overrides and bytes that are not
 * UTF-8, so that it cannot move the cursor or start a line. Widths are in terminal columns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define TEXT_BYTE_ORDER_MARK "\xef\xbb\xbf"
#define TEXT_DIGITS "0123456789"
#define TEXT_UNLIMITED ((size_t)1 << 30)

/* Whether it is UTF-8 without NUL. */
bool text_is_valid(const char *text, size_t length);

/* A copy with U+FFFD for each offending byte, to be freed. NULL when memory is short. */
char *text_repair(const char *text, size_t length);

const char *text_after_blanks(const char *text);

/* Moves on past any blanks and the word, if that is next, in any letter case, and whole. */
bool text_take_word(const char **text, const char *word);

size_t text_width(const char *text);

/* Shows all of the text. */
void text_write(FILE *stream, const char *text);

/* Shows at most `columns` of it, with "..." for its middle if need be. Returns the width used. */
size_t text_write_fitted(FILE *stream, const char *text, size_t columns);

/* What that would show, to be freed. NULL when memory is short. */
char *text_fitted(const char *text, size_t columns);

/* As text_write_fitted, filled with spaces to exactly `columns`. */
void text_write_padded(FILE *stream, const char *text, size_t columns);

/* Shows prose in lines of `columns`, broken at spaces. The cursor is taken to be at column
 * `indent`, where later lines start too. Ends with a newline. */
void text_write_wrapped(FILE *stream, const char *text, size_t indent, size_t columns);

/* Writes one word that a shell reads back as exactly this text. */
void text_write_shell_word(FILE *stream, const char *text);
