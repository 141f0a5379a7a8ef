/* Routes requests: checks access, queues a request in its lane, and calls its handler. */
#include "server/server.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "server/errors.h"
#include "server/http/access.h"
#include "server/http/lanes.h"
#include "server/page.h"
#include "server/routes.h"

#include <stdatomic.h>

enum { MAX_JSON_VALUES = 1 << 20 };

struct api_server {
    listener address;
    access_rules access;
    http_server *http;
    metrics *totals;
    lanes preparing;
    const served_model *_Atomic served;
};

typedef struct {
    const char *path;
    bool post; /* otherwise GET and HEAD */
    route_handler *handle;
    bool on_any_server; /* also works with only an embedding model */
} route;

static const route ROUTES[] = {
    {"/v1/chat/completions", true, route_chat_completions},
    {"/v1/completions", true, route_completions},
    {"/v1/responses", true, route_responses},
    {"/v1/messages", true, route_messages},
    {"/v1/messages/count_tokens", true, route_count_tokens},
    {"/v1/embeddings", true, route_embeddings, true},
    {"/apply-template", true, route_apply_template},
    {"/v1/models", false, route_models, true},
    {"/health", false, route_health, true},
    {"/props", false, route_props},
    {"/metrics", false, route_metrics, true},
    {"/tokenize", true, route_tokenize, true},
    {"/detokenize", true, route_detokenize},
};

static const route *find_route(const http_exchange *exchange) {
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++)
        if (strcmp(http_path(exchange), ROUTES[i].path) == 0) return &ROUTES[i];
    return NULL;
}

static void refuse_path(http_exchange *exchange) {
    buffer message = {0};
    buffer_format(&message, "there is no route %.100s; the routes are", http_path(exchange));
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++)
        buffer_format(&message, "%s %s", i ? "," : "", ROUTES[i].path);
    api_refuse(exchange, 404, "unknown_route", buffer_view(&message).data);
    buffer_free(&message);
}

/* Returns true for the route's own method. For any other, it responds and returns false. */
static bool check_method(http_exchange *exchange, const route *found) {
    slice method = slice_of(http_method(exchange));
    if (found->post ? slice_is(method, "POST")
                    : slice_is(method, "GET") || slice_is(method, "HEAD"))
        return true;
    http_add_header(exchange, "Allow", slice_of(found->post ? "POST" : "GET, HEAD"));
    if (slice_is(method, "OPTIONS"))
        http_respond(exchange, 204, &(buffer){0});
    else
        api_refuse(exchange, 405, "method_not_allowed",
                   found->post ? "this route takes POST" : "this route takes GET");
    return false;
}

static void serve_page(http_exchange *exchange, const embedded_file *page) {
    if (check_method(exchange, &(route){.post = false})) page_respond(exchange, page);
}

/* The message is a fixed text, so it is safe to log. */
static void refuse_key(http_exchange *exchange, const bough_error *error) {
    api_refuse(exchange, 401, "invalid_api_key", error->message);
    http_note(exchange, "%s", error->message);
}

/* Checks a request by its headers. The chat page needs neither a key nor a model. Its scripts are
 * served to any Origin, so that under a host name that is not yet allowed the page still starts,
 * and can show the error. */
static void admit(void *context, http_exchange *exchange) {
    const api_server *server = context;
    const route *found = find_route(exchange);
    const embedded_file *page = page_find(http_path(exchange));
    bool script = page && slice_ends_with(slice_of(page->name), ".js");
    bough_error error;
    if (!script && !access_admit(&server->access, exchange, &error))
        api_refuse(exchange, 403, "forbidden", error.message);
    else if (page)
        serve_page(exchange, page);
    else if (!found)
        refuse_path(exchange);
    else if (check_method(exchange, found) && found->handle != route_health &&
             !access_authenticate(&server->access, exchange, &error))
        refuse_key(exchange, &error);
}

static bool parse_body(slice text, json **out, bough_error *error) {
    if (!text.length) return FAIL(error, BOUGH_INVALID, "the request has no body; send JSON");
    if (!json_parse(text, MAX_JSON_VALUES, out, error)) return false;
    return json_kind_of(*out) == JSON_OBJECT ||
           FAIL(error, BOUGH_INVALID, "the request body must be a JSON object, not %s",
                json_kind_name(*out));
}

/* A request's lane is known only after parsing, so every request starts in the text lane. One that
 * belongs in another lane frees its JSON, waits there as plain bytes, and is parsed again. */
static bool handle_post(api_server *server, const route *found, api_call call, slice text,
                        bough_error *error) {
    size_t weight;
    if (!json_weigh(text, MAX_JSON_VALUES, &weight, error)) return false;
    bool heavy = lane_is_heavy(text.length, weight);
    for (lane_kind lane = LANE_TEXT;;) {
        fifo_semaphore *way_in = &(heavy ? server->preparing.heavy : server->preparing.light)[lane];
        fifo_semaphore_acquire(way_in);
        json *body = NULL;
        bool ok = http_still_wanted(call.exchange, error) && parse_body(text, &body, error);
        lane_kind proper = ok && lane == LANE_TEXT ? lane_of(body) : lane;
        call.body = body;
        if (ok && proper == lane) ok = found->handle(&call, error);
        json_free(body);
        if (heavy) memory_trim();
        fifo_semaphore_release(way_in);
        if (proper == lane) return ok;
        lane = proper;
    }
}

static void handle(void *context, http_exchange *exchange) {
    api_server *server = context;
    const served_model *served = server->served;
    const route *found = find_route(exchange);
    INVARIANT(found);
    bough_error error;
    slice text = {0};
    api_call call = {.exchange = exchange,
                     .served = served,
                     .totals = server->totals,
                     .key = access_key(&server->access, exchange)};
    bool received = http_body(exchange, &text, &error);
    if (!received && error.status == BOUGH_TOO_LONG)
        api_refuse(exchange, 413, "request_too_large", error.message);
    else if (!served)
        api_refuse(exchange, 503, "model_loading", "Loading model");
    else if (!served->model && !found->on_any_server)
        api_refuse(exchange, 400, "unsupported",
                   "this server has only an embedding model: start it with --model too");
    else if (!received || !(found->post ? handle_post(server, found, call, text, &error)
                                        : found->handle(&call, &error)))
        api_fail(exchange, &error);
}

api_server *server_start(const server_options *options, bough_error *error) {
    api_server *server = NEW(api_server, error);
    if (!server) return NULL;
    server->access = (access_rules){options->allow_origins, options->allow_hosts, options->host,
                                    options->api_key};
    lanes_init(&server->preparing);
    server->totals = metrics_new(error);
    if (server->totals && access_check_rules(&server->access, error) &&
        listener_open(&server->address, options->host, options->port, error)) {
        server->access.loopback = server->address.loopback;
        http_handlers handlers = {admit, handle, options->log, server};
        server->http = http_start(server->address.socket, &handlers, HTTP_PATIENCE_SECONDS, error);
    }
    if (server->http) return server;
    metrics_free(server->totals);
    free(server);
    return NULL;
}

const listener *server_listener(const api_server *server) { return &server->address; }

void server_offer(api_server *server, const served_model *served) { server->served = served; }

void server_stop(api_server *server) {
    http_stop(server->http);
    metrics_free(server->totals);
    free(server);
}
