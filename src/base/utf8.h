/* UTF-8, strictly: no surrogates, no overlong forms, nothing past U+10FFFF. */
#pragma once

#include "base/buffer.h"

enum { UTF8_INVALID = -1, UTF8_INCOMPLETE = -2 };

/* Reads the character at the start of a non-empty text and returns its length. For bad bytes,
 * *code is UTF8_INVALID (UTF8_INCOMPLETE if more bytes could mend them), and the length covers
 * what one U+FFFD replaces in Python and Rust. */
size_t utf8_next(const char *text, size_t length, int32_t *code);
void utf8_add(buffer *out, int32_t code);
/* The length of the longest prefix that is valid. */
size_t utf8_valid_length(slice text);
/* Appends the text with U+FFFD for bad bytes and returns how many bytes it took. Unless `final`,
 * it leaves an incomplete last character untaken. */
size_t utf8_add_repaired(buffer *out, slice text, bool final);
slice utf8_skip_bom(slice text);
