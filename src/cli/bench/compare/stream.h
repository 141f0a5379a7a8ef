/* Parses and times a streamed chat completion as it arrives. */
#pragma once

#include "base/json.h"

enum { MAX_ANSWER_BYTES = 8 << 20, MAX_ANSWER_VALUES = 100000 };

/* Start from {0}, with `sent` set. */
typedef struct {
    double sent, first, last; /* clock_seconds: the request, its first text, and its end */
    int chunks;               /* the number of chunks that had text */
    buffer text, content;     /* with and without reasoning and tool calls */
    /* Token counts as the server reports them; 0 where it does not. */
    int prompt_tokens, cached_tokens, reply_tokens, drafted, accepted;
    bool has_timings; /* the reply had llama-server's `timings`, which would report any drafts */
    double prompt_ms, predicted_ms;

    buffer line;  /* still incomplete */
    buffer other; /* lines that are not events, such as the body of an error response */
    size_t received;
    bool began, finished;
} stream;

/* Takes bytes that arrived at `now`. Fails on an error event. */
bool stream_feed(stream *self, slice bytes, double now, bough_error *error);
/* Call this after the last bytes. It fails unless the stream held a complete reply. */
bool stream_end(stream *self, double now, bough_error *error);
void stream_free(stream *self);

/* Without `usage`, a chunk counts as one token. */
static inline int stream_tokens(const stream *self) {
    return self->reply_tokens ? self->reply_tokens : self->chunks;
}

/* The message in an error body, in any of its usual shapes; empty if there is none. */
slice error_message_in(const json *body);
