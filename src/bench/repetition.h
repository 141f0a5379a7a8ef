/* Telling a reply that has got stuck, which look-up guesses perfectly, from a real one. */
#pragma once

#include "base/buffer.h"

/* Whether the tokens copy what came just before them: at least 24 in a row that repeat a stretch in
 * full, or the last 64 where the reply was cut off before it could. */
bool has_repetition(const bough_token *tokens, int count);
/* The same for the last 8 KiB of a text of that many tokens, taking them to be of equal length. */
bool text_has_repetition(slice text, int tokens);
