#include "server/errors.h"

#include "base/json.h"

typedef struct {
    int status;
    const char *code;
} error_class;

static error_class classify(const bough_error *error) {
    switch (error->status) {
    case BOUGH_INVALID: return (error_class){400, "invalid_request"};
    case BOUGH_UNSUPPORTED: return (error_class){400, "unsupported"};
    case BOUGH_TOO_LONG: return (error_class){400, "context_length_exceeded"};
    case BOUGH_BUSY: return (error_class){429, "queue_full"};
    case BOUGH_NO_MEMORY: return (error_class){503, "out_of_memory"};
    case BOUGH_CANCELLED: return (error_class){503, "cancelled"};
    default: return (error_class){500, "internal_error"};
    }
}

static void write_anthropic(buffer *out, int status, const char *message) {
    const char *type = status == 401   ? "authentication_error"
                       : status == 403 ? "permission_error"
                       : status == 404 ? "not_found_error"
                       : status == 413 ? "request_too_large"
                       : status == 429 ? "rate_limit_error"
                       : status == 503 ? "overloaded_error"
                       : status >= 500 ? "api_error"
                                       : "invalid_request_error";
    buffer_format(out, "{\"type\":\"error\",\"error\":{\"type\":\"%s\",\"message\":", type);
    json_write_string(out, slice_of(message));
    buffer_add_text(out, "}}");
}

static void write_openai(buffer *out, error_class kind, const char *message) {
    const char *type = kind.status >= 500   ? "server_error"
                       : kind.status == 429 ? "rate_limit_error"
                                            : "invalid_request_error";
    buffer_add_text(out, "{\"error\":{\"message\":");
    json_write_string(out, slice_of(message));
    buffer_format(out, ",\"type\":\"%s\",\"param\":null,\"code\":\"%s\"}}", type, kind.code);
}

static void write_body(http_exchange *exchange, buffer *out, error_class kind,
                       const char *message) {
    if (slice_starts_with(slice_of(http_path(exchange)), "/v1/messages"))
        write_anthropic(out, kind.status, message);
    else
        write_openai(out, kind, message);
}

static void respond(http_exchange *exchange, error_class kind, const char *message) {
    buffer body = {0};
    write_body(exchange, &body, kind, message);
    if (kind.status == 429 || kind.status == 503)
        http_add_header(exchange, "Retry-After", slice_of("1"));
    http_respond(exchange, kind.status, &body);
}

/* Returns the text after the last ": ". The prefixes that callers add to a cause may quote parts of
 * the request. */
static const char *root_cause(const char *message) {
    for (const char *colon; (colon = strstr(message, ": "));) message = colon + 2;
    return message;
}

void api_note_error(http_exchange *exchange, const bough_error *error) {
    http_note(exchange, "%s", classify(error).code);
    /* These two errors come from the machine or the connection, never from the request's content,
     * so their cause is safe to log. */
    if (error->status == BOUGH_IO || error->status == BOUGH_CANCELLED)
        http_note(exchange, "%s", root_cause(error->message));
}

void api_refuse(http_exchange *exchange, int status, const char *code, const char *message) {
    http_note(exchange, "%s", code);
    respond(exchange, (error_class){status, code}, message);
}

void api_fail(http_exchange *exchange, const bough_error *error) {
    api_note_error(exchange, error);
    respond(exchange, classify(error), error->message);
}

void api_write_error(http_exchange *exchange, buffer *out, const bough_error *error) {
    api_note_error(exchange, error);
    write_body(exchange, out, classify(error), error->message);
}
