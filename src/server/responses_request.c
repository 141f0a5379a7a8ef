/* A request of OpenAI's Responses API as a conversation. */
#include "base/numbers.h"
#include "server/fields.h"
#include "server/images.h"
#include "server/responses.h"

static const unsupported_field UNSUPPORTED[] = {
    {"previous_response_id"},     {"conversation"},        {"prompt"},
    {"store", "false"},           {"background", "false"}, {"truncation", "\"disabled\""},
    {"context_management", "[]"}, {"top_logprobs", "0"},   {"moderation"},
};

static slice text_of(const json *object, const char *key) {
    return json_string(json_get(object, key));
}

/* ---- Input items ---- */

static bool read_image(const json *part, transcript *out, bough_error *error) {
    if (json_get(part, "file_id")) return image_refuse_reference(error);
    transcript_image(out);
    return image_read_url(json_get(part, "image_url"), &out->images, error);
}

static bool read_part(const json *part, transcript *out, bough_error *error) {
    slice type, text;
    if (!field_text(part, "type", &type, error)) return false;
    if (slice_is(type, "input_image")) return read_image(part, out, error);
    bool refusal = slice_is(type, "refusal");
    if (!refusal && !slice_is(type, "input_text") && !slice_is(type, "output_text"))
        return FAIL(error, BOUGH_UNSUPPORTED, "a part of type '%.64s' is not supported", type.data);
    if (!field_text(part, refusal ? "refusal" : "text", &text, error)) return false;
    transcript_text(out, text);
    return true;
}

static bool read_content(const json *item, const char *name, transcript *out, bough_error *error) {
    const json *content = json_get(item, name);
    if (json_kind_of(content) != JSON_STRING && json_kind_of(content) != JSON_ARRAY)
        return field_mismatch(name, "a string or an array of parts", content, error);
    transcript_text(out, json_string(content));
    for (size_t i = 0; i < json_count(content); i++)
        if (!read_part(json_at(content, i), out, error)) return FAIL_IN(error, "%s[%zu]", name, i);
    return true;
}

static bool read_message(const json *item, transcript *out, bough_error *error) {
    static const char *const roles[] = {"assistant", "user", "system", "developer", NULL};
    int role = 0;
    if (!field_required(item, "role", error) || !field_choice(item, "role", roles, &role, error))
        return false;
    if (role)
        transcript_begin(out, roles[role]);
    else
        transcript_assistant(out);
    return read_content(item, "content", out, error);
}

/* Another server's encrypted reasoning means nothing here. */
static void read_reasoning(const json *item, transcript *out) {
    const json *parts = json_get(item, "content");
    if (!json_count(parts)) parts = json_get(item, "summary");
    for (size_t i = 0; i < json_count(parts); i++)
        transcript_reasoning(out, text_of(json_at(parts, i), "text"));
}

static bool read_call(const json *item, bool custom, transcript *out, bough_error *error) {
    slice id, name, given;
    if (!field_text(item, "call_id", &id, error) || !field_text(item, "name", &name, error) ||
        !field_text(item, custom ? "input" : "arguments", &given, error))
        return false;
    buffer full_name = {0}, arguments = {0};
    tool_write_name(&full_name, text_of(item, "namespace"), name);
    if (custom) {
        buffer_add_text(&arguments, "{\"" CUSTOM_ARGUMENT "\":");
        json_write_string(&arguments, given);
        buffer_add_byte(&arguments, '}');
    }
    transcript_call(out, id, buffer_view(&full_name), custom ? buffer_view(&arguments) : given);
    bool ok = buffer_check(&full_name, error) && buffer_check(&arguments, error);
    buffer_free(&full_name);
    buffer_free(&arguments);
    return ok;
}

static bool read_item(const json *item, transcript *out, bough_error *error) {
    slice type = text_of(item, "type"), id;
    if (!type.length || slice_is(type, "message")) return read_message(item, out, error);
    if (slice_is(type, "function_call")) return read_call(item, false, out, error);
    if (slice_is(type, "custom_tool_call")) return read_call(item, true, out, error);
    if (slice_is(type, "reasoning")) {
        read_reasoning(item, out);
        return true;
    }
    if (!slice_is(type, "function_call_output") && !slice_is(type, "custom_tool_call_output"))
        return FAIL(error, BOUGH_UNSUPPORTED, "an item of type '%.64s' is not supported",
                    type.data);
    if (!field_text(item, "call_id", &id, error)) return false;
    transcript_begin_result(out, id);
    return read_content(item, "output", out, error);
}

static bool read_input(const json *body, transcript *out, bough_error *error) {
    const json *input = json_get(body, "input"), *instructions = NULL;
    if (!field_of_kind(body, "instructions", JSON_STRING, &instructions, error)) return false;
    if (json_string(instructions).length) transcript_begin(out, "system");
    transcript_text(out, json_string(instructions));
    if (json_kind_of(input) == JSON_STRING) {
        transcript_begin(out, "user");
        transcript_text(out, json_string(input));
        return true;
    }
    if (json_kind_of(input) != JSON_ARRAY || !json_count(input))
        return FAIL(error, BOUGH_INVALID, "'input' must be a string, or an array with an item");
    for (size_t i = 0; i < json_count(input); i++)
        if (!read_item(json_at(input, i), out, error)) return FAIL_IN(error, "input[%zu]", i);
    return true;
}

/* ---- Tools ---- */

/* A custom tool's grammar is shown to the model, and not enforced. */
static void describe(buffer *out, const json *tool) {
    const json *format = json_get(tool, "format");
    slice description = text_of(tool, "description");
    if (out->length && description.length) buffer_add_text(out, "\n\n");
    buffer_add(out, description.data, description.length);
    if (text_of(format, "definition").length)
        buffer_format(out, "\n\nThe input follows this %s grammar:\n%s",
                      text_of(format, "syntax").data, text_of(format, "definition").data);
}

/* `space` is a namespace or NULL. Its description goes before that of its first tool. */
static bool read_tool(const json *tool, const json *space, transcript *out, bough_error *error) {
    static const char one_string[] =
        "{\"type\":\"object\",\"properties\":{\"" CUSTOM_ARGUMENT "\":{\"type\":\"string\"}},"
        "\"required\":[\"" CUSTOM_ARGUMENT "\"]}";
    const json *parameters = NULL;
    json *custom = NULL;
    bool strict = false;
    slice name;
    if (!field_text(tool, "name", &name, error) ||
        !field_of_kind(tool, "description", JSON_STRING, NULL, error) ||
        !field_of_kind(tool, "parameters", JSON_OBJECT, &parameters, error) ||
        !field_flag(tool, "strict", &strict, error) ||
        (slice_is(text_of(tool, "type"), "custom") &&
         !json_parse(slice_of(one_string), sizeof one_string, &custom, error)))
        return false;
    buffer full_name = {0}, description = {0};
    tool_write_name(&full_name, text_of(space, "name"), name);
    if (tool == json_at(json_get(space, "tools"), 0)) describe(&description, space);
    describe(&description, tool);
    transcript_tool(out, buffer_view(&full_name), buffer_view(&description),
                    custom ? custom : parameters, strict);
    bool ok = buffer_check(&full_name, error) && buffer_check(&description, error);
    buffer_free(&full_name);
    buffer_free(&description);
    json_free(custom);
    return ok;
}

static bool is_callable(slice type) {
    return slice_is(type, "function") || slice_is(type, "custom");
}

/* Hosted tools are passed over. */
static bool read_tools(const json *tools, const json *space, transcript *out, bough_error *error) {
    for (size_t i = 0; i < json_count(tools); i++) {
        const json *tool = json_at(tools, i), *nested = NULL;
        slice type, name;
        bool ok = field_text(tool, "type", &type, error);
        if (ok && is_callable(type)) ok = read_tool(tool, space, out, error);
        if (ok && slice_is(type, "namespace") && !space)
            ok = field_text(tool, "name", &name, error) && opening_check_name_length(name, error) &&
                 field_of_kind(tool, "tools", JSON_ARRAY, &nested, error) &&
                 read_tools(nested, tool, out, error);
        if (!ok) return FAIL_IN(error, "tools[%zu]", i);
    }
    return true;
}

static bool find_in(const json *tools, slice space, slice name, client_tool *out) {
    for (size_t i = 0; i < json_count(tools); i++) {
        const json *tool = json_at(tools, i);
        slice type = text_of(tool, "type"), own = text_of(tool, "name");
        if (is_callable(type) && slice_equal(own, name)) {
            *out = (client_tool){space, own, slice_is(type, "custom")};
            return true;
        }
        size_t rest = own.length + 1;
        if (!space.length && name.length > rest && name.data[own.length] == '.' &&
            slice_equal(own, (slice){name.data, own.length}) &&
            find_in(json_get(tool, "tools"), own, (slice){name.data + rest, name.length - rest},
                    out))
            return true;
    }
    return false;
}

client_tool responses_find_tool(const json *tools, slice name) {
    client_tool found = {slice_of(""), name};
    find_in(tools, found.space, name, &found);
    return found;
}

/* ---- The request ---- */

static bool check_extras(const json *body, bough_error *error) {
    const json *include = NULL, *text = NULL;
    if (!field_of_kind(body, "include", JSON_ARRAY, &include, error) ||
        !field_of_kind(body, "text", JSON_OBJECT, &text, error))
        return false;
    for (size_t i = 0; i < json_count(include); i++)
        if (slice_is(json_string(json_at(include, i)), "message.output_text.logprobs"))
            return FAIL(error, BOUGH_UNSUPPORTED,
                        "'include' cannot ask for logprobs; /v1/chat/completions gives them");
    return field_refuse(text, &(unsupported_field){"verbosity", "\"medium\""}, 1, error) &&
           field_refuse(body, UNSUPPORTED, COUNT_OF(UNSUPPORTED), error);
}

bool responses_read(const json *body, chat_fields *out, bough_error *error) {
    return check_extras(body, error) && read_input(body, &out->script, error) &&
           read_tools(json_get(body, "tools"), NULL, &out->script, error) &&
           transcript_read(&out->script, &out->wanted.turns, error);
}
