#include "server/request/chat_fields.h"

#include "base/numbers.h"
#include "engine/engine.h"
#include "server/request/field_table.h"
#include "server/request/fields.h"
#include "server/request/scope.h"

#include <limits.h>

/* ---- Reasoning. Fields that are read later outrank those before. ---- */

static bool read_effort(const json *object, const char *name, chat_request *out,
                        bough_error *error) {
    static const char *const names[] = {"none",  "minimal", "low",      "medium", "high", "xhigh",
                                        "ultra", "max",     "disabled", "off",    NULL};
    /* EFFORT_UNSET stands for the names that switch reasoning off. */
    static const chat_effort efforts[] = {EFFORT_UNSET, EFFORT_LOW,   EFFORT_LOW,   EFFORT_MEDIUM,
                                          EFFORT_HIGH,  EFFORT_XHIGH, EFFORT_XHIGH, EFFORT_XHIGH,
                                          EFFORT_UNSET, EFFORT_UNSET};
    int level = -1;
    if (!field_choice(object, name, names, &level, error)) return false;
    if (level < 0) return true;
    out->effort = efforts[level] ? efforts[level] : EFFORT_LOW;
    if (!efforts[level])
        out->thinking = SWITCH_OFF;
    else if (!out->thinking)
        out->thinking = SWITCH_ON;
    return true;
}

static bool read_switch(const json *object, const char *name, chat_switch *out,
                        bough_error *error) {
    const json *value = NULL;
    if (!field_of_kind(object, name, JSON_BOOL, &value, error)) return false;
    if (value) *out = json_flag(value, false) ? SWITCH_ON : SWITCH_OFF;
    return true;
}

static bool read_budget(const json *object, const char *name, chat_request *out,
                        bough_error *error) {
    int budget = -1;
    if (!field_integer(object, name, -1, INT_MAX, &budget, error)) return false;
    if (budget == 0) out->thinking = SWITCH_OFF;
    if (budget > 0) out->thinking_budget = budget;
    return true;
}

/* The "reasoning" object of the Responses API, which OpenRouter's clients also send to Chat
 * Completions. */
static bool read_reasoning_object(const json *object, chat_request *out, bough_error *error) {
    static const char *const contexts[] = {
        [SWITCH_UNSET] = "auto", [SWITCH_ON] = "all_turns", [SWITCH_OFF] = "current_turn", NULL};
    int context = SWITCH_UNSET;
    bool ok = read_effort(object, "reasoning_effort", out, error) &&
              read_effort(object, "effort", out, error) &&
              read_switch(object, "enable", &out->thinking, error) &&
              read_switch(object, "enabled", &out->thinking, error) &&
              read_budget(object, "max_tokens", out, error) &&
              field_choice(object, "context", contexts, &context, error);
    out->keep_reasoning = (chat_switch)context;
    return ok || FAIL_IN(error, "'reasoning'");
}

/* The "thinking" object of the Messages API. */
static bool read_thinking_object(const json *object, chat_request *out, bough_error *error) {
    static const char *const types[] = {"disabled", "enabled", "adaptive", "between_tools", NULL};
    int type = -1;
    if (!read_effort(object, "effort", out, error) ||
        !field_choice(object, "type", types, &type, error))
        return FAIL_IN(error, "'thinking'");
    if (type >= 0) out->thinking = type ? SWITCH_ON : SWITCH_OFF;
    return read_budget(object, "budget_tokens", out, error) || FAIL_IN(error, "'thinking'");
}

/* Ollama's field is a switch or an effort. */
static bool read_think(const json *body, chat_request *out, bough_error *error) {
    return json_kind_of(json_get(body, "think")) == JSON_STRING
               ? read_effort(body, "think", out, error)
               : read_switch(body, "think", &out->thinking, error);
}

static bool read_reasoning(const json *body, chat_request *out, bough_error *error) {
    const json *reasoning = NULL, *thinking = NULL, *config = NULL;
    return field_of_kind(body, "reasoning", JSON_OBJECT, &reasoning, error) &&
           field_of_kind(body, "thinking", JSON_OBJECT, &thinking, error) &&
           field_of_kind(body, "output_config", JSON_OBJECT, &config, error) &&
           read_effort(body, "reasoning_effort", out, error) &&
           (read_effort(config, "effort", out, error) || FAIL_IN(error, "'output_config'")) &&
           read_reasoning_object(reasoning, out, error) &&
           read_thinking_object(thinking, out, error) && read_think(body, out, error) &&
           read_switch(body, "enable_thinking", &out->thinking, error) &&
           read_switch(body, "preserve_thinking", &out->keep_reasoning, error) &&
           read_budget(body, "reasoning_budget_tokens", out, error) &&
           read_budget(body, "thinking_budget_tokens", out, error) &&
           read_budget(body, "thinking_token_budget", out, error);
}

/* ---- The choice of tools ---- */

static bool check_count(const json *tools, bough_error *error) {
    return json_count(tools) <= MAX_TOOLS ||
           FAIL(error, BOUGH_INVALID, "there are %zu tools; the limit is %d", json_count(tools),
                MAX_TOOLS);
}

static bool allow_tool(const json *named, chat_fields *out, bough_error *error) {
    if (json_get(named, "function")) named = json_get(named, "function");
    size_t start = out->callable.length;
    tool_write_name(&out->callable, json_string(json_get(named, "namespace")),
                    json_string(json_get(named, "name")));
    buffer_add_byte(&out->callable, '\0');
    if (!buffer_check(&out->callable, error)) return false;
    const char *name = out->callable.data + start;
    return tool_named(out->wanted.turns.tools, slice_of(name)) ||
           FAIL(error, BOUGH_INVALID, "'%.64s' is not one of the request's tools", name);
}

static bool read_allowed_tools(const json *choice, chat_fields *out, bough_error *error) {
    static const char *const modes[] = {"auto", "required", NULL};
    if (json_get(choice, "allowed_tools")) choice = json_get(choice, "allowed_tools");
    const json *tools = NULL;
    int mode = 0;
    if (!field_choice(choice, "mode", modes, &mode, error) ||
        !field_of_kind(choice, "tools", JSON_ARRAY, &tools, error) || !check_count(tools, error))
        return false;
    for (size_t i = 0; i < json_count(tools); i++)
        if (!allow_tool(json_at(tools, i), out, error)) return false;
    out->wanted.must_call = mode == 1;
    if (!json_count(tools)) out->wanted.turns.tools = NULL;
    return true;
}

static bool read_tool_choice(const json *body, chat_fields *out, bough_error *error) {
    enum { AUTO, NONE, REQUIRED, ANY, ALLOWED, FIRST_NAMED };
    static const char *const words[] = {"auto", "none", "required", NULL};
    static const char *const types[] = {"auto",     "none",   "required", "any", "allowed_tools",
                                        "function", "custom", "tool",     NULL};
    const json *choice = json_get(body, "tool_choice");
    chat_request *wanted = &out->wanted;
    bool parallel = true;
    int type = AUTO;
    if (!field_flag(body, "parallel_tool_calls", &parallel, error)) return false;
    if (json_kind_of(choice) != JSON_OBJECT) {
        if (!field_choice(body, "tool_choice", words, &type, error)) return false;
    } else if (!field_required(choice, "type", error) ||
               !field_choice(choice, "type", types, &type, error) ||
               !field_flag(choice, "disable_parallel_tool_use", &wanted->single_call, error) ||
               (type == ALLOWED && !read_allowed_tools(choice, out, error)) ||
               (type >= FIRST_NAMED && !allow_tool(choice, out, error))) {
        return FAIL_IN(error, "'tool_choice'");
    }
    /* Tools that the model may not call are left out of the prompt. */
    if (type == NONE) wanted->turns.tools = NULL;
    wanted->must_call |= type == REQUIRED || type == ANY || type >= FIRST_NAMED;
    wanted->single_call |= !parallel || type >= FIRST_NAMED;
    wanted->callable = buffer_view(&out->callable);
    return !wanted->must_call || json_count(wanted->turns.tools) ||
           FAIL(error, BOUGH_INVALID, "'tool_choice' asks for a call, but there are no tools");
}

/* ---- The answer's format ---- */

static bool read_format(const json *object, const char *name, bool strict, chat_request *out,
                        bough_error *error) {
    enum { TEXT, OBJECT, SCHEMA };
    static const char *const types[] = {"text", "json_object", "json_schema", NULL};
    const json *format = NULL;
    int type = TEXT;
    if (!field_of_kind(object, name, JSON_OBJECT, &format, error)) return false;
    if (!format) return true;
    const json *details = format; /* Chat Completions nests them */
    if (!field_required(format, "type", error) ||
        !field_choice(format, "type", types, &type, error) ||
        !field_of_kind(format, "json_schema", JSON_OBJECT, &details, error) ||
        !field_flag(details, "strict", &strict, error) ||
        (type == SCHEMA && !field_required(details, "schema", error)))
        return FAIL_IN(error, "'%s'", name);
    if (type == TEXT) return true;
    out->json = true;
    if (json_get(details, "schema")) out->schema = json_get(details, "schema");
    out->strict = strict;
    return true;
}

/* Reads a field that holds a schema directly. vLLM and SGLang also take it as JSON text, where ""
 * means none. */
static bool read_bare_schema(const json *object, const char *name, chat_fields *out,
                             bough_error *error) {
    enum { MAX_SCHEMA_VALUES = 1 << 16 };
    const json *schema = json_get(object, name);
    if (json_kind_of(schema) == JSON_STRING) {
        if (!json_string(schema).length) return true;
        json_free(out->parsed_schema);
        out->parsed_schema = NULL;
        if (!json_parse(json_string(schema), MAX_SCHEMA_VALUES, &out->parsed_schema, error))
            return FAIL_IN(error, "'%s'", name);
        schema = out->parsed_schema;
    } else if (!schema) {
        return true;
    }
    if (json_kind_of(schema) != JSON_OBJECT)
        return field_mismatch(name, "a JSON Schema that is an object", schema, error);
    out->wanted.json = true;
    out->wanted.schema = schema;
    return true;
}

/* Ollama's field is "json" or a schema. */
static bool read_ollama_format(const json *body, chat_fields *out, bough_error *error) {
    const json *format = json_get(body, "format");
    slice word = json_string(format);
    if (!word.length) return read_bare_schema(body, "format", out, error);
    out->wanted.json = true;
    return slice_is(word, "json") ||
           FAIL(error, BOUGH_INVALID, "'format' must be \"json\" or a JSON Schema");
}

/* vLLM's object. */
static bool read_structured_outputs(const json *body, chat_fields *out, bough_error *error) {
    const json *object = NULL;
    bool any_object = false;
    if (!field_of_kind(body, "structured_outputs", JSON_OBJECT, &object, error)) return false;
    if (!field_flag(object, "json_object", &any_object, error) ||
        !read_bare_schema(object, "json", out, error))
        return FAIL_IN(error, "'structured_outputs'");
    out->wanted.json |= any_object;
    return true;
}

/* If several fields give a schema, the one that is read last wins. "json_schema" is llama-server's
 * and SGLang's. The Messages API has no "strict", since it always promises the whole schema. */
bool chat_fields_format(const json *body, chat_fields *out, bough_error *error) {
    chat_request *wanted = &out->wanted;
    return read_ollama_format(body, out, error) &&
           read_bare_schema(body, "guided_json", out, error) &&
           read_structured_outputs(body, out, error) &&
           read_bare_schema(body, "json_schema", out, error) &&
           read_format(body, "response_format", false, wanted, error) &&
           read_format(json_get(body, "text"), "format", false, wanted, error) &&
           read_format(body, "output_format", true, wanted, error) &&
           read_format(json_get(body, "output_config"), "format", true, wanted, error);
}

/* ---- All of them ---- */

/* Checks for vision support before the template is rendered, since the template may not handle
 * images. */
static bool take_images(const api_call *call, chat_fields *out, bough_error *error) {
    out->wanted.turns.images = out->script.images.items;
    out->wanted.turns.image_count = out->script.images.count;
    return !out->script.images.count || engine_check_vision(call->served->engine, error);
}

/* A history is never refused, so an unknown effort in it is ignored. */
static bool read_updates(chat_fields *out, bough_error *error) {
    chat_request updated = {0};
    bough_error unknown;
    bool is_messages = json_has(out->call->body, "messages");
    if (read_effort(out->updated_reasoning, "effort", &updated, &unknown) && updated.thinking) {
        bool was_off = out->wanted.thinking == SWITCH_OFF;
        out->wanted.effort = updated.effort;
        /* In Messages, "thinking" is the switch, and an effort does not turn it on. */
        if (!was_off || !is_messages) out->wanted.thinking = updated.thinking;
    }
    if (!json_get(out->updated_text, "format")) return true;
    out->wanted.json = false;
    out->wanted.schema = NULL;
    return read_format(out->updated_text, "format", is_messages, &out->wanted, error);
}

bool chat_fields_read(const api_call *call, chat_reader *read, chat_fields *out,
                      bough_error *error) {
    const json *body = call->body;
    out->call = call;
    if (!call->served->chat)
        return FAIL(error, BOUGH_UNSUPPORTED, "only /v1/completions works with this model: %s",
                    call->served->why_no_chat);
    /* Only one model is served, so any "model" is accepted. */
    return field_table_check(call, error) &&
           field_of_kind(body, "model", JSON_STRING, NULL, error) &&
           field_of_kind(body, "tools", JSON_ARRAY, NULL, error) && read(body, out, error) &&
           check_count(out->wanted.turns.tools, error) && take_images(call, out, error) &&
           field_of_kind(body, "chat_template_kwargs", JSON_OBJECT, &out->wanted.turns.variables,
                         error) &&
           read_reasoning(body, &out->wanted, error) && read_tool_choice(body, out, error) &&
           chat_fields_format(body, out, error) && read_updates(out, error);
}

void chat_fields_free(chat_fields *fields) {
    transcript_free(&fields->script);
    buffer_free(&fields->callable);
    json_free(fields->parsed_schema);
}

bool chat_fields_prompt(const api_call *call, chat_reader *read, chat_opening *out, size_t *count,
                        bough_error *error) {
    chat_fields fields = {0};
    *out = (chat_opening){0};
    buffer scope = {0};
    bool ok = chat_fields_read(call, read, &fields, error) &&
              opening_make(out, call->served->chat, &fields.wanted, error) &&
              (!count || scope_read(call, &scope, error));
    const bough_request_options asked = {.prompt = out->tokens.items,
                                         .prompt_count = out->tokens.count,
                                         .images = fields.script.images.items,
                                         .image_count = fields.script.images.count,
                                         .scope = scope.data};
    ok = ok && (!count || engine_count_prompt(call->served->engine, &asked, count, error));
    buffer_free(&scope);
    chat_fields_free(&fields);
    return ok;
}
