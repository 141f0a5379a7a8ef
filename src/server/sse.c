#include "server/sse.h"

#include "base/clock.h"
#include "base/memory.h"

typedef struct {
    http_source source;
    double last_sent;
} event_stream;

static bool read_events(void *context, buffer *out) {
    event_stream *stream = context;
    size_t before = out->length;
    bool more = stream->source.read(stream->source.context, out);
    double now = clock_seconds();
    if (out->length == before && now - stream->last_sent >= SSE_KEEP_ALIVE_SECONDS)
        buffer_add_text(out, ": keep-alive\n\n");
    if (out->length > before) stream->last_sent = now;
    return more;
}

static void close_events(void *context) {
    event_stream *stream = context;
    stream->source.close(stream->source.context);
    free(stream);
}

bool sse_respond(http_exchange *exchange, http_source source, bough_error *error) {
    event_stream *stream = NEW(event_stream, error);
    if (!stream) return false;
    *stream = (event_stream){source, clock_seconds()};
    http_add_header(exchange, "Cache-Control", slice_of("no-cache"));
    http_add_header(exchange, "X-Accel-Buffering", slice_of("no")); /* for nginx in front */
    http_stream(exchange, "text/event-stream", (http_source){read_events, close_events, stream});
    return true;
}

void sse_begin(buffer *out) { buffer_add_text(out, "data: "); }

void sse_end(buffer *out) { buffer_add_text(out, "\n\n"); }
