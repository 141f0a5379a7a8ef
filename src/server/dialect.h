/* Runs an inference to its end and sends the response, whole or streamed. A dialect is the set of
 * callbacks that write one API's format. */
#pragma once

#include "server/inference.h"

enum { KEEP_ALIVE_SECONDS = 5 };

/* `reply` is the route's own state. */
typedef void dialect_writer(void *reply, buffer *out);

typedef struct {
    dialect_writer *whole;
    /* The writers of a stream's events. `progress` writes whatever is new since its last call,
     * which may be nothing. `begin` may be NULL. */
    dialect_writer *begin, *progress, *end;
    dialect_writer *keep_alive; /* called after KEEP_ALIVE_SECONDS without output */
    void (*fail)(void *reply, buffer *out, const bough_error *error);
    void (*free)(void *reply); /* closes the inference too */
} dialect;

/* Each finishes a route_handler's work, and eventually frees `reply`, on failure too. The second
 * opens a stream only to send `error` in it. */
bool dialect_respond(const dialect *words, void *reply, inference *job, bool stream,
                     bough_error *error);
bool dialect_stream_failure(const dialect *words, void *reply, http_exchange *exchange,
                            bough_error *error);
