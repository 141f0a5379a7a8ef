/* A request of Anthropic's Messages API as a conversation. */
#include "base/numbers.h"
#include "server/fields.h"
#include "server/images.h"
#include "server/messages.h"

static const unsupported_field UNSUPPORTED[] = {{"mcp_servers", "[]"}, {"container"}};

typedef bool block_reader(const json *block, slice type, transcript *out, bough_error *error);

/* A string, or an array of blocks. */
static bool read_content(const json *object, const char *name, block_reader *read, transcript *out,
                         bough_error *error) {
    const json *content = json_get(object, name);
    if (content && json_kind_of(content) != JSON_STRING && json_kind_of(content) != JSON_ARRAY)
        return field_mismatch(name, "a string or an array of blocks", content, error);
    transcript_text(out, json_string(content));
    for (size_t i = 0; i < json_count(content); i++) {
        slice type;
        if (!field_text(json_at(content, i), "type", &type, error) ||
            !read(json_at(content, i), type, out, error))
            return FAIL_IN(error, "%s[%zu]", name, i);
    }
    return true;
}

static bool read_text(const json *block, slice type, transcript *out, bough_error *error) {
    slice text;
    if (!slice_is(type, "text"))
        return FAIL(error, BOUGH_UNSUPPORTED, "a block of type '%.64s' is not supported here",
                    type.data);
    if (!field_text(block, "text", &text, error)) return false;
    transcript_text(out, text);
    return true;
}

static bool read_text_or_image(const json *block, slice type, transcript *out, bough_error *error) {
    if (!slice_is(type, "image")) return read_text(block, type, out, error);
    transcript_image(out);
    return image_read_source(json_get(block, "source"), &out->images, error);
}

static bool read_tool_result(const json *block, transcript *out, bough_error *error) {
    slice id;
    bool failed = false;
    if (!field_text(block, "tool_use_id", &id, error) ||
        !field_flag(block, "is_error", &failed, error))
        return false;
    transcript_begin_result(out, id);
    if (failed) transcript_text(out, slice_of("Error:"));
    return read_content(block, "content", read_text_or_image, out, error);
}

/* Each result is a message of its own. */
static bool read_user_block(const json *block, slice type, transcript *out, bough_error *error) {
    if (slice_is(type, "tool_result")) return read_tool_result(block, out, error);
    if (!out->role || strcmp(out->role, "user") != 0) transcript_begin(out, "user");
    return read_text_or_image(block, type, out, error);
}

static bool read_tool_use(const json *block, transcript *out, bough_error *error) {
    slice id, name;
    const json *input = NULL;
    if (!field_text(block, "id", &id, error) || !field_text(block, "name", &name, error) ||
        !field_of_kind(block, "input", JSON_OBJECT, &input, error))
        return false;
    buffer arguments = {0};
    if (input) json_write(&arguments, input);
    transcript_call(out, id, name, buffer_view(&arguments));
    bool ok = buffer_check(&arguments, error);
    buffer_free(&arguments);
    return ok;
}

static bool read_assistant_block(const json *block, slice type, transcript *out,
                                 bough_error *error) {
    if (slice_is(type, "tool_use")) return read_tool_use(block, out, error);
    if (slice_is(type, "redacted_thinking")) return true; /* another server's secret */
    if (!slice_is(type, "thinking")) return read_text(block, type, out, error);
    slice text, signature = json_string(json_get(block, "signature"));
    size_t prefix = strlen(SIGNATURE_PREFIX);
    if (!field_text(block, "thinking", &text, error)) return false;
    if (!text.length && slice_starts_with(signature, SIGNATURE_PREFIX))
        text = (slice){signature.data + prefix, signature.length - prefix};
    transcript_reasoning(out, text);
    return true;
}

static bool read_message(const json *message, transcript *out, bough_error *error) {
    enum { USER, ASSISTANT, SYSTEM };
    static const char *const roles[] = {"user", "assistant", "system", NULL};
    static block_reader *const readers[] = {read_user_block, read_assistant_block, read_text};
    int role = USER;
    if (!field_required(message, "role", error) ||
        !field_choice(message, "role", roles, &role, error) ||
        !field_required(message, "content", error))
        return false;
    const json *first = json_at(json_get(message, "content"), 0);
    if (role == ASSISTANT)
        transcript_assistant(out);
    else if (role == SYSTEM || !slice_is(json_string(json_get(first, "type")), "tool_result"))
        transcript_begin(out, roles[role]);
    return read_content(message, "content", readers[role], out, error);
}

/* Tools that Anthropic hosts or defines have a type of their own and no schema. */
static bool read_tool(const json *tool, transcript *out, bough_error *error) {
    slice type = json_string(json_get(tool, "type")), name;
    const json *schema = NULL, *description = NULL;
    bool strict = false;
    if (type.length && !slice_is(type, "custom")) return true;
    if (!field_text(tool, "name", &name, error) ||
        !field_of_kind(tool, "description", JSON_STRING, &description, error) ||
        !field_of_kind(tool, "input_schema", JSON_OBJECT, &schema, error) ||
        !field_flag(tool, "strict", &strict, error))
        return false;
    if (schema) transcript_tool(out, name, json_string(description), schema, strict);
    return true;
}

bool messages_read(const json *body, chat_fields *out, bough_error *error) {
    const json *messages = NULL, *tools = json_get(body, "tools");
    const json *system = json_get(body, "system");
    transcript *script = &out->script;
    out->wanted.thinking = SWITCH_OFF; /* unless "thinking" asks for it */
    out->wanted.continue_last = true;
    if (json_string(system).length || json_count(system)) transcript_begin(script, "system");
    if (!field_refuse(body, UNSUPPORTED, COUNT_OF(UNSUPPORTED), error) ||
        !read_content(body, "system", read_text, script, error) ||
        !field_required(body, "messages", error) ||
        !field_of_kind(body, "messages", JSON_ARRAY, &messages, error))
        return false;
    if (!json_count(messages)) return FAIL(error, BOUGH_INVALID, "'messages' must not be empty");
    for (size_t i = 0; i < json_count(messages); i++)
        if (!read_message(json_at(messages, i), script, error))
            return FAIL_IN(error, "messages[%zu]", i);
    for (size_t i = 0; i < json_count(tools); i++)
        if (!read_tool(json_at(tools, i), script, error)) return FAIL_IN(error, "tools[%zu]", i);
    return transcript_read(script, &out->wanted.turns, error);
}
