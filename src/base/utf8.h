/* UTF-8, strictly: no surrogates, no overlong forms, nothing past U+10FFFF. */
#pragma once

#include "base/buffer.h"

enum { UTF8_INVALID = -1, UTF8_INCOMPLETE = -2 };

/* Decodes the first character of a non-empty text and returns its length in bytes. For bad bytes,
 * *code is UTF8_INVALID (UTF8_INCOMPLETE if more bytes could complete them), and the length is that
 * of the bytes which Python and Rust replace with one U+FFFD. */
size_t utf8_next(const char *text, size_t length, int32_t *code);
void utf8_add(buffer *out, int32_t code);
/* The length of the longest prefix that is valid. */
size_t utf8_valid_length(slice text);
/* Appends the text, with U+FFFD for bad bytes, and returns how many bytes it consumed. Unless
 * `final` is set, an incomplete last character is not consumed. */
size_t utf8_add_repaired(buffer *out, slice text, bool final);
slice utf8_skip_bom(slice text);
