/* Writes, as JSON, conversations that no server can have cached: each begins with a new random
 * number. */
#pragma once

#include "base/buffer.h"

/* The length of such a conversation under a model's tokenizer and template. */
typedef struct {
    double fixed, per_sentence; /* tokens */
    bool counted;               /* measured by a server, not estimated */
} prompt_scale;

/* A diary of that many sentences, from number `first` on, and a request for a long reply. */
void prompt_write(buffer *out, uint32_t first, int sentences);
/* The same with sentences of the mean length. Returns how many. */
int prompt_write_sample(buffer *out);
/* Adds a reply and one more question to such a conversation. */
void prompt_follow_up(buffer *messages, slice reply);
