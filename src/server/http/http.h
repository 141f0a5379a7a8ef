/* The HTTP layer, and the only code that uses libmicrohttpd. Each connection has its own thread, so
 * handlers may block. */
#pragma once

#include "base/background_job.h"
#include "base/buffer.h"

enum {
    HTTP_MAX_BODY = 32 << 20,
    HTTP_MAX_CONNECTIONS = 768,  /* more than the engine runs and queues, so that clients get 429 */
    HTTP_MAX_HELD = 512 << 20,   /* bytes, over all open exchanges; see http_hold */
    HTTP_SMALL_HOLD = 256 << 10, /* an exchange may always hold this much */
    HTTP_PATIENCE_SECONDS = 120,
    HTTP_SLOWEST_UPLOAD = 8 << 10, /* bytes a second */
};

typedef struct http_server http_server;
/* One request and its response. */
typedef struct http_exchange http_exchange;

typedef struct {
    /* Called once the headers have arrived. If it responds, the body is discarded and `handle` is
     * not called. */
    void (*admit)(void *context, http_exchange *exchange);
    void (*handle)(void *context, http_exchange *exchange);
    /* Gets lines of printable ASCII, from any thread. It must not block. */
    void (*log)(const char *line);
    void *context;
} http_handlers;

/* Takes ownership of a listening socket, on failure too. A client is dropped if it neither sends
 * nor reads for `patience` seconds, or if its request takes that much longer than it would at
 * HTTP_SLOWEST_UPLOAD. */
http_server *http_start(int socket, const http_handlers *handlers, int patience,
                        bough_error *error);
/* Makes http_still_wanted return false, gives open exchanges a moment to end, then drops the
 * rest. */
void http_stop(http_server *server);

const char *http_method(const http_exchange *exchange);
const char *http_path(const http_exchange *exchange);                     /* without the query */
const char *http_header(const http_exchange *exchange, const char *name); /* NULL if absent */
/* The body, which lasts until `handle` returns. One over HTTP_MAX_BODY gives BOUGH_TOO_LONG. */
bool http_body(const http_exchange *exchange, slice *out, bough_error *error);
/* Charges `bytes` of memory to the exchange until it ends, as its body is charged. Fails with
 * BOUGH_BUSY if that and the other exchanges' memory would exceed HTTP_MAX_HELD. */
bool http_hold(http_exchange *exchange, size_t bytes, bough_error *error);
/* False, with BOUGH_CANCELLED, once the client has left or the server is stopping. */
bool http_still_wanted(const http_exchange *exchange, bough_error *error);

/* Adds a header to the response, before or after http_respond. `name` must be a constant. */
void http_add_header(http_exchange *exchange, const char *name, slice value);
/* Responds with JSON, or with no body if `body` is empty. Frees `body`. */
void http_respond(http_exchange *exchange, int status, buffer *body);
void http_respond_as(http_exchange *exchange, int status, const char *content_type, buffer *body);

typedef struct {
    /* Waits briefly and appends whatever is ready, which may be nothing. Returning false ends the
     * body. */
    bool (*read)(void *context, buffer *out);
    /* Called once, however the exchange ends, and before its line is logged. */
    void (*close)(void *context);
    void *context;
} http_source;

/* Responds with status 200 and a body that is sent as it is read. */
void http_stream(http_exchange *exchange, const char *content_type, http_source source);

/* Defers the response to a callback, which runs once `handle` has returned and the body has been
 * freed. */
void http_respond_later(http_exchange *exchange, callback respond);

/* Adds a remark to the exchange's log line, escaped. It must not contain prompt text, and so not an
 * error's message, which may quote a prompt: see api_note_error. */
void http_note(http_exchange *exchange, const char *format, ...) PRINTF_LIKE(2);
/* Logs a line about the exchange now. The text is not escaped, so it must not come from the
 * client. */
void http_log(http_exchange *exchange, const char *format, ...) PRINTF_LIKE(2);
/* Suppresses the exchange's log line, for frequent requests such as health checks. */
void http_skip_log(http_exchange *exchange);
