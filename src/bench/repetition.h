/* Detects a reply that is stuck in a loop. Prompt lookup drafts such a reply perfectly, which would
 * inflate a benchmark of speculative decoding. */
#pragma once

#include "base/buffer.h"

/* True if at least 24 consecutive tokens repeat the stretch just before them in full. A reply may
 * be cut off before a long repetition is complete, so it is also true if the last 64 tokens repeat
 * earlier ones. */
bool has_repetition(const bough_token *tokens, int count);
/* The same test on the last 8 KiB of a text that has `tokens` tokens, assumed equally long. */
bool text_has_repetition(slice text, int tokens);
