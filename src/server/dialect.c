#include "server/dialect.h"

#include "base/clock.h"
#include "base/memory.h"
#include "server/errors.h"

typedef struct {
    const dialect *words;
    void *reply;
    inference *job; /* NULL: `error` is all there is to send */
    bough_error error;
    bool begun;
    double last_sent;
} event_stream;

static bool write_events(event_stream *stream, buffer *out) {
    const dialect *words = stream->words;
    if (!stream->begun && words->begin) {
        stream->begun = true;
        words->begin(stream->reply, out);
        return true;
    }
    if (!stream->job || !inference_advance(stream->job, &stream->error)) {
        words->fail(stream->reply, out, &stream->error);
        return false;
    }
    words->progress(stream->reply, out);
    if (stream->job->done) words->end(stream->reply, out);
    return !stream->job->done;
}

static bool read_stream(void *context, buffer *out) {
    event_stream *stream = context;
    size_t before = out->length;
    bool more = write_events(stream, out);
    double now = clock_seconds();
    if (out->length == before && now - stream->last_sent >= KEEP_ALIVE_SECONDS)
        stream->words->keep_alive(stream->reply, out);
    if (out->length > before) stream->last_sent = now;
    return more;
}

static void close_stream(void *context) {
    event_stream *stream = context;
    stream->words->free(stream->reply);
    free(stream);
}

static event_stream *keep(event_stream settings, bough_error *error) {
    event_stream *stream = NEW(event_stream, error);
    if (stream)
        *stream = settings;
    else
        settings.words->free(settings.reply);
    return stream;
}

static void respond_whole(void *context) {
    event_stream *whole = context;
    inference *job = whole->job;
    bool ok = true;
    while (ok && !job->done) ok = inference_advance(job, &whole->error);
    if (ok) {
        buffer body = {0};
        whole->words->whole(whole->reply, &body);
        http_respond(job->exchange, 200, &body);
    } else {
        api_fail(job->exchange, &whole->error);
    }
    close_stream(whole);
}

static bool open_stream(http_exchange *exchange, event_stream settings, bough_error *error) {
    event_stream *stream = keep(settings, error);
    if (!stream) return false;
    stream->last_sent = clock_seconds();
    http_add_header(exchange, "Cache-Control", slice_of("no-cache"));
    /* Stops a proxying nginx from buffering. */
    http_add_header(exchange, "X-Accel-Buffering", slice_of("no"));
    http_stream(exchange, "text/event-stream", (http_source){read_stream, close_stream, stream});
    return true;
}

bool dialect_respond(const dialect *words, void *reply, inference *job, bool stream,
                     bough_error *error) {
    if (stream) return open_stream(job->exchange, (event_stream){words, reply, job}, error);
    event_stream *whole = keep((event_stream){words, reply, job}, error);
    if (whole) http_respond_later(job->exchange, (callback){respond_whole, whole});
    return whole != NULL;
}

bool dialect_stream_failure(const dialect *words, void *reply, http_exchange *exchange,
                            bough_error *error) {
    return open_stream(exchange, (event_stream){words, reply, NULL, *error}, error);
}
