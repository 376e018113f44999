/* A failure is a negative errno plus one message for the user: the cause, then the remedy.
 * The function that knows the cause writes the message; it is printed once, at the boundary. */
#pragma once

struct error {
    char message[768];
};

/* Writes the message and returns `code`, a negative errno. `error` may be NULL. */
int error_set(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* As error_set, with ": " and the text of `code` appended. */
int error_system(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
