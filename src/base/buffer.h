/* A growing byte string, and a view of bytes that someone else owns. */
#pragma once

#include "base/error.h"

#include <string.h>

typedef struct {
    const char *data; /* may hold NULs, and need not end with one */
    size_t length;
} slice;

static inline slice slice_of(const char *text) { return (slice){text, strlen(text)}; }
static inline bool slice_equal(slice a, slice b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}
static inline bool slice_is(slice a, const char *text) { return slice_equal(a, slice_of(text)); }
bool slice_starts_with(slice text, const char *prefix);
bool slice_ends_with(slice text, const char *suffix);

/* Start from {0}. Once an append runs out of memory, `failed` stays set and later appends do
 * nothing, so a writer checks once, at the end, with buffer_check. */
typedef struct {
    char *data; /* heap; NUL-terminated after any append */
    size_t length, capacity;
    bool failed;
} buffer;

void buffer_add(buffer *out, const void *bytes, size_t length);
void buffer_add_byte(buffer *out, char byte);
void buffer_add_text(buffer *out, const char *text);
void buffer_format(buffer *out, const char *format, ...) PRINTF_LIKE(2);
/* Keeps the first `length` bytes. */
void buffer_truncate(buffer *out, size_t length);
bool buffer_check(const buffer *out, bough_error *error);
/* The contents; `data` is NUL-terminated and never NULL. */
slice buffer_view(const buffer *text);
void buffer_free(buffer *out);
