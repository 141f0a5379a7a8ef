/* Runs an inference to its end, and answers in some API's words: at once, or as a stream. */
#pragma once

#include "server/inference.h"

enum { KEEP_ALIVE_SECONDS = 5 };

/* `reply` is the route's own state. */
typedef void dialect_writer(void *reply, buffer *out);

typedef struct {
    dialect_writer *whole;
    /* A stream's events. `progress` writes what has come since its last call, perhaps nothing.
     * `begin` may be NULL. */
    dialect_writer *begin, *progress, *end;
    dialect_writer *keep_alive; /* after KEEP_ALIVE_SECONDS of silence, whatever the engine does */
    void (*fail)(void *reply, buffer *out, const bough_error *error);
    void (*free)(void *reply); /* closes the inference too */
} dialect;

/* Each does the rest of a route_handler's work, and frees `reply` in the end, on failure too. The
 * second is a stream that fails as soon as it has begun. */
bool dialect_respond(const dialect *words, void *reply, inference *job, bool stream,
                     bough_error *error);
bool dialect_stream_failure(const dialect *words, void *reply, http_exchange *exchange,
                            bough_error *error);
