/* The route handlers that the table in server.c dispatches to. */
#pragma once

#include "server/http/http.h"
#include "server/metrics.h"
#include "server/server.h"

typedef struct {
    http_exchange *exchange;
    const served_model *served;
    const json *body; /* an object for POST, else NULL; freed when the handler returns */
    metrics *totals;
    slice key; /* the API key that it came with; empty if the server has none */
} api_call;

/* A handler either responds, or returns false and leaves the error response to its caller. It runs
 * while it holds a lane (see http/lanes.h), so one that must wait for the engine uses
 * http_respond_later. */
typedef bool route_handler(const api_call *call, bough_error *error);

route_handler route_chat_completions, route_completions, route_apply_template;
route_handler route_responses, route_messages, route_count_tokens;
route_handler route_embeddings, route_tokenize, route_detokenize;
route_handler route_health, route_models, route_props, route_metrics;
