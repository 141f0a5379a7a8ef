/* Text that only takes up context. */
#pragma once

#include "base/buffer.h"

/* Appends diary entries until they have about `tokens` tokens; nothing for 0. They are the same on
 * every run, and no two are alike. */
bool filler_write(buffer *out, const bough_model *model, int tokens, bough_error *error);
