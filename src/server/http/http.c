#include "server/http/http.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "server/http/capacity.h"
#include "server/http/deadlines.h"

#include <math.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#ifndef POLLRDHUP /* Linux only: reports a close even behind unread bytes */
#define POLLRDHUP 0
#endif

enum {
    STACK_BYTES = 8 << 20,        /* templates and JSON recurse, and macOS gives only 512 KiB */
    CONNECTION_BYTES = 128 << 10, /* holds the request's headers and the transfer buffers */
    /* Closing on a client that is still sending resets the connection, and the client may never see
     * the error response. So the body of a refused request is read and discarded, up to this
     * size. */
    MAX_DISCARDED = 256 << 20,
    MAX_HEADERS = 8,
    STOP_GRACE_SECONDS = 2,
    WARNING_SECONDS = 60, /* between two warnings of refused connections */
};

struct http_server {
    struct MHD_Daemon *daemon;
    http_handlers handlers;
    int patience;
    deadlines *arrivals; /* each connection's deadline for sending its next request */
    atomic_int open_exchanges;
    atomic_size_t held;
    atomic_bool stopping;
    int socket;
    atomic_int connections;
    double next_warning; /* only the thread that accepts connections uses it */
};

struct http_exchange {
    http_server *server;
    struct MHD_Connection *connection;
    const char *method, *path;
    double started;
    buffer body;
    uint64_t body_bytes; /* what the client sent or announced, kept or not */

    size_t held;
    bool crowded_out; /* the body was dropped, since other exchanges hold too much memory */

    callback respond_later;
    int status; /* 0 until there is a response */
    struct {
        const char *name;
        buffer value;
    } headers[MAX_HEADERS];
    int header_count;
    buffer output;      /* the response's body, or the part of a stream being sent */
    size_t output_sent; /* streams only, as are the next two */
    http_source source;
    bool source_ended;

    buffer label, notes; /* for the log, already escaped */
    bool unlogged;
};

/* ---- What handlers call ---- */

const char *http_method(const http_exchange *exchange) { return exchange->method; }

const char *http_path(const http_exchange *exchange) { return exchange->path; }

const char *http_header(const http_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

static bool refuse_to_hold(bough_error *error) {
    return FAIL(error, BOUGH_BUSY,
                "open requests would hold more than the limit of %d MiB; try again later",
                HTTP_MAX_HELD >> 20);
}

bool http_hold(http_exchange *exchange, size_t bytes, bough_error *error) {
    size_t all = atomic_fetch_add(&exchange->server->held, bytes) + bytes;
    size_t own = exchange->held + bytes;
    if (all > HTTP_MAX_HELD && own > HTTP_SMALL_HOLD && own < all) {
        exchange->server->held -= bytes;
        return refuse_to_hold(error);
    }
    exchange->held = own;
    return true;
}

static void drop_body(http_exchange *exchange) {
    buffer_free(&exchange->body);
    exchange->server->held -= exchange->held;
    exchange->held = 0;
}

bool http_body(const http_exchange *exchange, slice *out, bough_error *error) {
    if (exchange->body_bytes > HTTP_MAX_BODY)
        return FAIL(error, BOUGH_TOO_LONG, "the request body is larger than the limit of %d MiB",
                    HTTP_MAX_BODY >> 20);
    if (exchange->crowded_out) return refuse_to_hold(error);
    *out = buffer_view(&exchange->body);
    return buffer_check(&exchange->body, error);
}

static int socket_of(struct MHD_Connection *connection) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    return info ? info->connect_fd : -1;
}

/* libmicrohttpd only notices a disconnect when it next writes, which may be minutes away. */
static bool client_left(const http_exchange *exchange) {
    struct pollfd watch = {socket_of(exchange->connection), POLLIN | POLLRDHUP};
    char byte;
    if (poll(&watch, 1, 0) <= 0) return false;
    return watch.revents != POLLIN || recv(watch.fd, &byte, 1, MSG_PEEK) == 0;
}

bool http_still_wanted(const http_exchange *exchange, bough_error *error) {
    if (exchange->server->stopping)
        return FAIL(error, BOUGH_CANCELLED, "the server is shutting down");
    return !client_left(exchange) || FAIL(error, BOUGH_CANCELLED, "the client disconnected");
}

void http_add_header(http_exchange *exchange, const char *name, slice value) {
    INVARIANT(exchange->header_count < MAX_HEADERS);
    exchange->headers[exchange->header_count].name = name;
    buffer_add(&exchange->headers[exchange->header_count++].value, value.data, value.length);
}

void http_respond(http_exchange *exchange, int status, buffer *body) {
    http_respond_as(exchange, status, "application/json", body);
}

void http_respond_as(http_exchange *exchange, int status, const char *content_type, buffer *body) {
    INVARIANT(!exchange->status);
    exchange->status = status;
    exchange->output = *body;
    if (body->length) http_add_header(exchange, "Content-Type", slice_of(content_type));
    *body = (buffer){0};
}

void http_stream(http_exchange *exchange, const char *content_type, http_source source) {
    INVARIANT(!exchange->status);
    exchange->status = MHD_HTTP_OK;
    exchange->source = source;
    http_add_header(exchange, "Content-Type", slice_of(content_type));
}

void http_respond_later(http_exchange *exchange, callback respond) {
    exchange->respond_later = respond;
}

static void add_escaped(buffer *out, const char *text, size_t limit) {
    size_t at = 0;
    for (; text[at] && at < limit; at++) {
        uint8_t c = (uint8_t)text[at];
        buffer_format(out, c >= ' ' && c < 0x7F && c != '\\' ? "%c" : "\\x%02x", c);
    }
    if (text[at]) buffer_add_text(out, "...");
}

void http_note(http_exchange *exchange, const char *format, ...) {
    char note[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    buffer_add_text(&exchange->notes, "; ");
    add_escaped(&exchange->notes, note, 300);
}

void http_log(http_exchange *exchange, const char *format, ...) {
    char line[1024];
    int start = snprintf(line, sizeof line, "%.500s ", buffer_view(&exchange->label).data);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + start, sizeof line - (size_t)start, format, arguments);
    va_end(arguments);
    exchange->server->handlers.log(line);
}

void http_skip_log(http_exchange *exchange) { exchange->unlogged = true; }

/* ---- What libmicrohttpd calls ---- */

/* A refused connection is closed at once. */
static enum MHD_Result on_accept(void *context, const struct sockaddr *address, socklen_t size) {
    (void)address, (void)size;
    http_server *server = context;
    int open = server->connections;
    const char *limit = open >= HTTP_MAX_CONNECTIONS
                            ? "connections"
                            : capacity_shortage(server->socket, STACK_BYTES);
    if (!limit) return MHD_YES;
    if (clock_seconds() >= server->next_warning) {
        char line[160];
        snprintf(line, sizeof line,
                 "warning: refusing connections: the %d that are open reach the limit on %s", open,
                 limit);
        server->handlers.log(line);
        server->next_warning = clock_seconds() + WARNING_SECONDS;
    }
    return MHD_NO;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event) {
    http_server *server = context;
    server->connections += event == MHD_CONNECTION_NOTIFY_STARTED ? 1 : -1;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *state = deadline_add(server->arrivals, socket_of(connection),
                              clock_seconds() + server->patience);
    else if (*state)
        deadline_remove(server->arrivals, *state);
}

/* Sets the deadline for the rest of the request, or for the next one, to `start` plus the server's
 * patience. */
static void expect_bytes(const http_exchange *exchange, double start) {
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);
    if (info && info->socket_context)
        deadline_move(info->socket_context, start + exchange->server->patience);
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room) {
    (void)position;
    http_exchange *exchange = context;
    buffer *output = &exchange->output;
    while (exchange->output_sent == output->length) {
        if (exchange->source_ended) return MHD_CONTENT_READER_END_OF_STREAM;
        buffer_truncate(output, 0);
        exchange->output_sent = 0;
        exchange->source_ended = !exchange->source.read(exchange->source.context, output);
        if (output->failed) return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t length = MIN(room, output->length - exchange->output_sent);
    memcpy(out, output->data + exchange->output_sent, length);
    exchange->output_sent += length;
    return (ssize_t)length;
}

/* Returns MHD_NO, which closes the connection, if memory is short. */
static enum MHD_Result queue_response(http_exchange *exchange) {
    INVARIANT(exchange->status);
    if (exchange->output.failed) return MHD_NO;
    struct MHD_Response *response =
        exchange->source.read
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 16384, read_stream, exchange,
                                                NULL)
            : MHD_create_response_from_buffer(exchange->output.length, exchange->output.data,
                                              MHD_RESPMEM_PERSISTENT);
    if (!response) return MHD_NO;
    bool ok = MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    for (int i = 0; ok && i < exchange->header_count; i++)
        ok = !exchange->headers[i].value.failed &&
             MHD_add_response_header(response, exchange->headers[i].name,
                                     buffer_view(&exchange->headers[i].value).data);
    ok = ok && MHD_queue_response(exchange->connection, (unsigned)exchange->status, response);
    MHD_destroy_response(response);
    return ok ? MHD_YES : MHD_NO;
}

static enum MHD_Result answer(http_exchange *exchange) {
    const http_handlers *handlers = &exchange->server->handlers;
    expect_bytes(exchange, INFINITY);
    if (!exchange->status) handlers->handle(handlers->context, exchange);
    buffer_free(&exchange->body);
    if (exchange->respond_later.call) exchange->respond_later.call(exchange->respond_later.context);
    return queue_response(exchange);
}

static enum MHD_Result take_headers(http_exchange *exchange) {
    add_escaped(&exchange->label, exchange->method, 16);
    buffer_add_byte(&exchange->label, ' ');
    add_escaped(&exchange->label, exchange->path, 100);
    const http_handlers *handlers = &exchange->server->handlers;
    expect_bytes(exchange, exchange->started);
    handlers->admit(handlers->context, exchange);

    const char *length = http_header(exchange, "Content-Length");
    uint64_t announced = length ? strtoull(length, NULL, 10) : 0;
    bool refused = exchange->status || announced > HTTP_MAX_BODY;
    bool client_waits = http_header(exchange, "Expect") != NULL;
    if (!refused || (!client_waits && announced <= MAX_DISCARDED)) return MHD_YES;
    exchange->body_bytes = announced;
    return answer(exchange);
}

static enum MHD_Result take_body(http_exchange *exchange, const char *data, size_t length) {
    exchange->body_bytes += length;
    expect_bytes(exchange, exchange->started + (double)exchange->body_bytes / HTTP_SLOWEST_UPLOAD);
    bough_error ignored;
    bool unwanted =
        exchange->status || exchange->body_bytes > HTTP_MAX_BODY || exchange->crowded_out;
    exchange->crowded_out |= !unwanted && !http_hold(exchange, length, &ignored);
    if (unwanted || exchange->crowded_out)
        drop_body(exchange);
    else
        buffer_add(&exchange->body, data, length);
    return exchange->body_bytes <= MAX_DISCARDED ? MHD_YES : MHD_NO;
}

/* Called for the headers, for each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *length, void **state) {
    (void)version;
    http_exchange *exchange = *state;
    if (!exchange) {
        bough_error ignored;
        *state = exchange = NEW(http_exchange, &ignored);
        if (!exchange) return MHD_NO;
        *exchange = (http_exchange){context, connection, method, path, clock_seconds()};
        exchange->server->open_exchanges++;
        return take_headers(exchange);
    }
    size_t taken = *length;
    *length = 0;
    return taken ? take_body(exchange, data, taken) : answer(exchange);
}

static void log_exchange(const http_exchange *exchange, bool delivered) {
    buffer line = {0};
    buffer_format(&line, "%s ", buffer_view(&exchange->label).data);
    if (exchange->status) buffer_format(&line, "%d ", exchange->status);
    buffer_format(&line, "%s %.2f s%s", delivered ? "in" : "cut off after",
                  clock_seconds() - exchange->started, buffer_view(&exchange->notes).data);
    if (!line.failed) exchange->server->handlers.log(line.data);
    buffer_free(&line);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how) {
    (void)connection;
    http_server *server = context;
    http_exchange *exchange = *state;
    if (!exchange) return;
    if (exchange->source.close) exchange->source.close(exchange->source.context);
    expect_bytes(exchange, clock_seconds());
    if (!exchange->unlogged) log_exchange(exchange, how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    for (int i = 0; i < exchange->header_count; i++) buffer_free(&exchange->headers[i].value);
    drop_body(exchange);
    buffer_free(&exchange->output);
    buffer_free(&exchange->label);
    buffer_free(&exchange->notes);
    free(exchange);
    *state = NULL;
    server->open_exchanges--;
}

/* ---- The server ---- */

http_server *http_start(int socket, const http_handlers *handlers, int patience,
                        bough_error *error) {
    http_server *server = NEW(http_server, error);
    capacity_prepare(HTTP_MAX_CONNECTIONS);
    if (server)
        *server = (http_server){.handlers = *handlers,
                                .patience = patience,
                                .arrivals = deadlines_start(error),
                                .socket = socket};
    if (!server || !server->arrivals) {
        free(server);
        close(socket);
        return NULL;
    }
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC,
        0, on_accept, server, on_request, server,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_LIMIT, 2U * HTTP_MAX_CONNECTIONS, /* on_accept refuses first */
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)patience,
        MHD_OPTION_END);
    /* clang-format on */
    if (server->daemon) return server;
    error_system(error, "cannot start the HTTP server");
    deadlines_stop(server->arrivals);
    free(server);
    return NULL;
}

void http_stop(http_server *server) {
    server->stopping = true;
    double end = clock_seconds() + STOP_GRACE_SECONDS;
    while (server->open_exchanges && clock_seconds() < end) poll(NULL, 0, 10);
    MHD_stop_daemon(server->daemon);
    deadlines_stop(server->arrivals);
    free(server);
}
