/* Text that only takes up context. */
#pragma once

#include "base/buffer.h"

/* Appends diary entries until they have about `tokens` tokens; nothing for 0. They are the same on
 * every run, and no two are alike. */
bool filler_write(buffer *out, const bough_model *model, int tokens, bough_error *error);
/* Appends some of those entries, by number. */
void filler_write_sentences(buffer *out, uint32_t first, int count);
/* Appends entries that use each word once, and so have the mean length under any tokenizer.
 * Returns how many. */
int filler_write_every_word(buffer *out);
