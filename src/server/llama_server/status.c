/* Serves GET /health, /v1/models and /props. */
#include "engine/embeddings/embedder.h"
#include "engine/engine.h"
#include "server/errors.h"
#include "server/routes.h"

#include <inttypes.h>

bool route_health(const api_call *call, bough_error *error) {
    const served_model *served = call->served;
    if ((served->model && !model_check_devices(served->model, error)) ||
        (served->embedder && !backend_works(served->embedder->network.device, error))) {
        api_refuse(call->exchange, 503, "device_failed", error->message);
        return true;
    }
    buffer body = {0};
    buffer_add_text(&body, "{\"status\":\"ok\"}");
    http_skip_log(call->exchange);
    http_respond(call->exchange, 200, &body);
    return true;
}

static bool has_vision(const served_model *served) {
    bough_error why_not;
    return engine_check_vision(served->engine, &why_not);
}

/* Writes the start of a model's entry, and leaves `meta` open. `architecture` is OpenRouter's
 * extension, and `meta` is llama-server's, where tools look for the context size. */
static void open_model(buffer *out, const served_model *served, bool embeds) {
    buffer_add_text(out, "{\"id\":");
    json_write_string(out, slice_of(embeds ? served->embedder_name : served->name));
    buffer_format(out, ",\"object\":\"model\",\"created\":%" PRId64 ",\"owned_by\":\"bough\"",
                  served->loaded_at);
    buffer_format(out,
                  ",\"architecture\":{\"input_modalities\":[\"text\"%s],"
                  "\"output_modalities\":[\"%s\"]},\"meta\":{",
                  !embeds && has_vision(served) ? ",\"image\"" : "",
                  embeds ? "embeddings" : "text");
}

static void close_model(buffer *out, int vocabulary, uint64_t parameters, uint64_t bytes) {
    buffer_format(out, ",\"n_vocab\":%d,\"n_params\":%" PRIu64 ",\"size\":%" PRIu64 "}}",
                  vocabulary, parameters, bytes);
}

bool route_models(const api_call *call, bough_error *error) {
    (void)error;
    const served_model *served = call->served;
    buffer body = {0};
    buffer_add_text(&body, "{\"object\":\"list\",\"data\":[");
    if (served->model) {
        const bough_model_info *info = bough_model_describe(served->model);
        open_model(&body, served, false);
        buffer_format(&body, "\"n_ctx\":%d,\"n_ctx_train\":%d",
                      bough_engine_context(served->engine), info->context);
        close_model(&body, info->vocabulary, info->parameters, info->weight_bytes);
    }
    if (served->embedder) {
        const bough_embedder_info *info = bough_embedder_describe(served->embedder);
        if (served->model) buffer_add_byte(&body, ',');
        open_model(&body, served, true);
        buffer_format(&body, "\"n_ctx\":%d,\"n_embd\":%d", info->context, info->dimensions);
        close_model(&body, info->vocabulary, info->parameters, info->weight_bytes);
    }
    buffer_add_text(&body, "]}");
    http_respond(call->exchange, 200, &body);
    return true;
}

static void write_sampling(buffer *out, const bough_sampling *defaults) {
    buffer_format(out,
                  "{\"temperature\":%g,\"top_k\":%d,\"top_p\":%g,\"min_p\":%g,"
                  "\"repeat_penalty\":%g,\"repeat_last_n\":%d,\"presence_penalty\":%g,"
                  "\"frequency_penalty\":%g}",
                  defaults->temperature, defaults->top_k, defaults->top_p, defaults->min_p,
                  defaults->repeat_penalty, defaults->repeat_last_n, defaults->presence_penalty,
                  defaults->frequency_penalty);
}

/* Clients offer tools only if `supports_tools` is set, and tools work with every chat template.
 * `native_tools` says whether the syntax is the model's own, or one that Bough asks for. */
static void write_capabilities(buffer *out, const chat_template *chat) {
    const char *tools = chat ? "true" : "false";
    bool native = false;
    buffer_format(out, "{\"supports_tools\":%s,\"supports_tool_calls\":%s,", tools, tools);
    if (chat)
        buffer_format(out, "\"tool_syntax\":\"%s\",", chat_template_syntax(chat, &native)->name);
    buffer_format(out, "\"native_tools\":%s,\"supports_thinking\":%s}", native ? "true" : "false",
                  chat && chat_template_thinks(chat) ? "true" : "false");
}

/* llama-server's route. The capabilities from `tool_syntax` on, and the fields from `device` to
 * `draft`, are Bough's extensions. */
bool route_props(const api_call *call, bough_error *error) {
    (void)error;
    const served_model *served = call->served;
    const bough_model_info *info = bough_model_describe(served->model);
    const char *template = served->model->text.chat_template;
    buffer body = {0};
    buffer_format(&body, "{\"default_generation_settings\":{\"n_ctx\":%d,\"params\":",
                  bough_engine_context(served->engine));
    write_sampling(&body, &info->sampling);
    buffer_format(&body,
                  "},\"total_slots\":%d,\"model_alias\":", engine_memory(served->engine)->parallel);
    json_write_string(&body, slice_of(served->name));
    buffer_add_text(&body, ",\"model_path\":"); /* the real path is not disclosed */
    json_write_string(&body, slice_of(served->name));
    buffer_add_text(&body, ",\"chat_template\":");
    json_write_string(&body, slice_of(template ? template : ""));
    buffer_add_text(&body, ",\"chat_template_caps\":");
    write_capabilities(&body, served->chat);
    buffer_format(&body,
                  ",\"modalities\":{\"vision\":%s,\"audio\":false},\"device\":\"%s\","
                  "\"threads\":%d,\"kv_type\":\"%s/%s\","
                  "\"draft\":\"%s\",\"build_info\":\"bough " BOUGH_VERSION "\"}",
                  has_vision(served) ? "true" : "false", info->device, info->threads,
                  info->key_type, info->value_type, info->draft);
    http_respond(call->exchange, 200, &body);
    return true;
}
