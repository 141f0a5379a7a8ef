/* A streamed chat completion, read as it arrives. */
#pragma once

#include "base/json.h"

enum { MAX_ANSWER_BYTES = 8 << 20, MAX_ANSWER_VALUES = 100000 };

/* Start from {0}, with `sent` set. */
typedef struct {
    double sent, first, last; /* clock_seconds: the request, its first text, and its end */
    int chunks;               /* that had text */
    buffer text, content;     /* with and without reasoning and tool calls */
    /* What the server says; 0 where it does not. */
    int prompt_tokens, cached_tokens, reply_tokens, drafted, accepted;
    bool has_timings; /* llama-server's, which would show any drafting */
    double prompt_ms, predicted_ms;

    buffer line;  /* still incomplete */
    buffer other; /* lines that are not events, such as the body of a refusal */
    size_t received;
    bool began, finished;
} stream;

/* Takes bytes that arrived at `now`. Fails on an error event. */
bool stream_feed(stream *self, slice bytes, double now, bough_error *error);
/* After the last bytes. Fails unless they held a whole reply. */
bool stream_end(stream *self, double now, bough_error *error);
void stream_free(stream *self);

/* Without `usage`, a chunk counts as one token. */
static inline int stream_tokens(const stream *self) {
    return self->reply_tokens ? self->reply_tokens : self->chunks;
}

/* The message in an error body, in any of its usual shapes; empty if there is none. */
slice error_message_in(const json *body);
