/* json-c misreads two valid spellings, so they are replaced before it sees the text. Only json.c
 * uses this.
 *
 * - An integer past 64 bits is clamped. It gets an exponent, so that json-c
 *   reads it as a real number and keeps its digits.
 * - Some escaped surrogate pairs, such as \ud836\udc00, become U+FFFD. Pairs are written
 *   as UTF-8. */
#pragma once

#include "base/buffer.h"

/* The exponent that marks such an integer. It does not change the value. */
#define BIG_INTEGER_SUFFIX "E-0000"

/* Writes the text with those replacements. Writes nothing if it needs none. */
void json_respell(slice text, buffer *out);
/* The length of what json_respell writes. */
size_t json_respelled_length(slice text);
/* The offset in the text that corresponds to an offset in what json_respell writes. */
size_t json_original_offset(slice text, size_t respelled_offset);
