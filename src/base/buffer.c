#include "base/buffer.h"

#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

bool slice_starts_with(slice text, const char *prefix) {
    size_t length = strlen(prefix);
    return text.length >= length && slice_is((slice){text.data, length}, prefix);
}

bool slice_ends_with(slice text, const char *suffix) {
    size_t length = strlen(suffix);
    return text.length >= length &&
           slice_is((slice){text.data + text.length - length, length}, suffix);
}

static bool make_room(buffer *out, size_t extra) {
    if (out->failed) return false;
    if (extra < out->capacity - out->length) return true;
    bough_error ignored;
    out->failed = !GROW(out->data, out->capacity, out->length + extra + 1, &ignored);
    return !out->failed;
}

void buffer_add(buffer *out, const void *bytes, size_t length) {
    if (!make_room(out, length)) return;
    if (length) memcpy(out->data + out->length, bytes, length);
    out->length += length;
    out->data[out->length] = '\0';
}

void buffer_add_byte(buffer *out, char byte) { buffer_add(out, &byte, 1); }

void buffer_add_text(buffer *out, const char *text) { buffer_add(out, text, strlen(text)); }

void buffer_format(buffer *out, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    if (length < 0) out->failed = true;
    if (make_room(out, (size_t)length)) {
        vsnprintf(out->data + out->length, (size_t)length + 1, format, again);
        out->length += (size_t)length;
    }
    va_end(again);
    va_end(arguments);
}

void buffer_truncate(buffer *out, size_t length) {
    if (length >= out->length) return;
    out->length = length;
    out->data[length] = '\0';
}

bool buffer_check(const buffer *out, bough_error *error) {
    return !out->failed || FAIL_MEMORY(error);
}

slice buffer_view(const buffer *text) {
    return (slice){text->data ? text->data : "", text->length};
}

void buffer_free(buffer *out) {
    free(out->data);
    *out = (buffer){0};
}
