/* Generates filler text, with which benchmarks bring a prompt to a given length. */
#pragma once

#include "base/buffer.h"

/* Appends diary entries until they have about `tokens` tokens; nothing for 0. They are the same on
 * every run, and no two are alike. */
bool filler_write(buffer *out, const bough_model *model, int tokens, bough_error *error);
/* Appends `count` of those entries, starting from number `first`. */
void filler_write_sentences(buffer *out, uint32_t first, int count);
/* Appends entries that together use each word once, so that their mean length is that of all
 * entries under any tokenizer. Returns how many were appended. */
int filler_write_every_word(buffer *out);
