/* Server-sent events, with a keep-alive whenever a stream has been silent for a while. */
#pragma once

#include "server/http.h"

enum { SSE_KEEP_ALIVE_SECONDS = 5 };

/* Responds with the events that `source` writes. On failure the source is not closed. */
bool sse_respond(http_exchange *exchange, http_source source, bough_error *error);

/* Around an event's data, which must be a single line. */
void sse_begin(buffer *out);
void sse_end(buffer *out);
