#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sets the message to the formatted text, then ": " and `cause` unless that is empty. */
static void compose(bough_error *error, const char *format, va_list arguments, const char *cause) {
    char text[sizeof error->message];
    int length = vsnprintf(text, sizeof text, format, arguments);
    if (*cause && length >= 0 && (size_t)length < sizeof text)
        snprintf(text + length, sizeof text - (size_t)length, ": %.1000s", cause);
    memcpy(error->message, text, strlen(text) + 1);
}

void error_set(bough_error *error, bough_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    compose(error, format, arguments, "");
    va_end(arguments);
}

void error_prefix(bough_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(error, format, arguments, error->message);
    va_end(arguments);
}

void error_system(bough_error *error, const char *format, ...) {
    int code = errno;
    va_list arguments;
    va_start(arguments, format);
    error->status = code == ENOENT ? BOUGH_NOT_FOUND : code == ENOMEM ? BOUGH_NO_MEMORY : BOUGH_IO;
    compose(error, format, arguments, strerror(code));
    va_end(arguments);
}

void invariant_broken(const char *condition, const char *file, int line) {
    fprintf(stderr, "bough: broken invariant at %s:%d: %s\n", file, line, condition);
    abort();
}
