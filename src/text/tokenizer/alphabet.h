/* How token names spell bytes and spaces. Byte-level BPE gives each byte a printable character: its
 * Latin-1 one where that is visible, else the next from U+0100 up. SentencePiece has a mark for the
 * space. */
#pragma once

#include "base/buffer.h"

#define SPACE_MARK "\xE2\x96\x81" /* U+2581 */

enum { ALPHABET_END = 0x144 }; /* one past the last of the byte-level characters */

/* Appends the byte-level character of each byte. */
void alphabet_spell(buffer *out, slice bytes);
/* Appends the bytes that a name spells, or the name itself if it has a character that is outside
 * the alphabet. */
void alphabet_read(buffer *out, slice name);
/* Appends the text with `to` in place of each `from`, which is not empty. */
void alphabet_swap(buffer *out, slice text, slice from, slice to);
