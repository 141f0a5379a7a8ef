/* GET /health and GET /v1/models */
#include "server/routes.h"

#include <inttypes.h>

bool route_health(const api_call *call, bough_error *error) {
    (void)error;
    buffer body = {0};
    buffer_add_text(&body, "{\"status\":\"ok\"}");
    http_respond(call->exchange, 200, &body);
    return true;
}

bool route_models(const api_call *call, bough_error *error) {
    (void)error;
    const served_model *served = call->served;
    const bough_model_info *info = bough_model_describe(served->model);
    buffer body = {0};
    buffer_add_text(&body, "{\"object\":\"list\",\"data\":[{\"id\":");
    json_write_string(&body, slice_of(served->name));
    buffer_format(&body, ",\"object\":\"model\",\"created\":%" PRId64 ",\"owned_by\":\"bough\"",
                  served->loaded_at);
    /* llama-server's extension, where tools look for the context. */
    buffer_format(&body,
                  ",\"meta\":{\"n_ctx\":%d,\"n_ctx_train\":%d,\"n_vocab\":%d,\"n_params\":%" PRIu64
                  ",\"size\":%" PRIu64 "}}]}",
                  bough_engine_context(served->engine), info->context, info->vocabulary,
                  info->parameters, info->weight_bytes);
    http_respond(call->exchange, 200, &body);
    return true;
}
