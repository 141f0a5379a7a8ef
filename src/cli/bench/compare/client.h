/* Requests to an OpenAI-compatible server, timed as a user would see them.
 *
 * Failures: BOUGH_NOT_FOUND if nothing listens, BOUGH_BUSY for status 503, BOUGH_UNSUPPORTED for
 * 400 and 422, and BOUGH_CANCELLED after a caught signal. */
#pragma once

#include "cli/address.h"
#include "cli/bench/compare/stream.h"

enum { MAX_CONCURRENT = 64 };

typedef struct {
    char url[ADDRESS_BYTES];
    const char *key; /* NULL if it needs none */
} endpoint;

/* *out is NULL if the route answers with anything but JSON and status 200. */
bool client_get(const endpoint *server, const char *path, json **out, bough_error *error);
/* Sends chat requests all at once, and waits for their replies however long they take. Free the
 * streams, on failure too. */
bool client_chat(const endpoint *server, const buffer *bodies, int count, stream *out,
                 bough_error *error);
/* Waits that long, and fails if a signal has been caught. */
bool client_pause(int wait_ms, bough_error *error);
