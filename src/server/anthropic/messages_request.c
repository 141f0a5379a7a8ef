/* Translates a request of Anthropic's Messages API into a conversation. */
#include "server/anthropic/messages.h"
#include "server/content/content.h"
#include "server/content/stand_in.h"
#include "server/request/fields.h"

static bool has_role(const json *message, const char *role) {
    return slice_is(json_text(message, "role"), role);
}

/* ---- Blocks ---- */

/* Reads a block whose meaning does not depend on the message's role. */
static bool read_block(content_reader *reader, const json *block, bough_error *error) {
    if (has_type(block, "tool_reference") || has_type(block, "tool_addition") ||
        has_type(block, "tool_removal"))
        return messages_change_tool(block, reader->script, error);
    if (has_type(block, "tool_search_tool_result") &&
        json_count(json_get(json_get(block, "content"), "tool_references")))
        return content_read(reader, json_get(block, "content"), "tool_references", read_block,
                            error);
    /* These blocks hold nothing for the model. The only compaction that gets here is a failed
     * one. */
    if (has_type(block, "redacted_thinking") || has_type(block, "fallback") ||
        has_type(block, "compaction"))
        return true;
    return content_read_part(reader, block, error);
}

/* A block of the request's own `system`, which holds no files. */
static bool read_instruction(content_reader *reader, const json *block, bough_error *error) {
    if (has_type(block, "text") || !json_text(block, "type").length)
        return content_read_part(reader, block, error);
    stand_in_item(reader->script, block);
    return true;
}

static bool read_tool_result(content_reader *reader, const json *block, bough_error *error) {
    slice id, status = json_text(block, "status");
    bool failed = slice_is(status, "failed");
    if (!field_text(block, "tool_use_id", &id, error) ||
        !field_flag(block, "is_error", &failed, error))
        return false;
    transcript_begin_result(reader->script, id);
    if (failed) transcript_text(reader->script, slice_of("Error:"));
    if (slice_is(status, "running")) transcript_text(reader->script, slice_of("Still running:"));
    return content_read(reader, block, "content", read_block, error);
}

/* Each tool result becomes a message of its own. */
static bool read_user_block(content_reader *reader, const json *block, bough_error *error) {
    if (has_type(block, "tool_result")) return read_tool_result(reader, block, error);
    transcript_continue(reader->script, "user");
    return read_block(reader, block, error);
}

static bool read_tool_use(const json *block, transcript *out, bough_error *error) {
    slice id, name;
    if (!field_text(block, "id", &id, error) || !field_text(block, "name", &name, error))
        return false;
    const json *input = json_get(block, "input");
    buffer arguments = {0};
    if (input) json_write(&arguments, input);
    transcript_call(out, id, name, buffer_view(&arguments));
    bool ok = buffer_check(&arguments, error);
    buffer_free(&arguments);
    return ok;
}

static bool read_thinking(const json *block, transcript *out, bough_error *error) {
    slice text, signature = json_text(block, "signature");
    size_t prefix = strlen(SIGNATURE_PREFIX);
    if (!field_text(block, "thinking", &text, error)) return false;
    if (!text.length && slice_starts_with(signature, SIGNATURE_PREFIX))
        text = (slice){signature.data + prefix, signature.length - prefix};
    transcript_reasoning(out, text);
    return true;
}

static bool read_assistant_block(content_reader *reader, const json *block, bough_error *error) {
    transcript_assistant(reader->script);
    if (has_type(block, "tool_use")) return read_tool_use(block, reader->script, error);
    if (has_type(block, "thinking")) return read_thinking(block, reader->script, error);
    return read_block(reader, block, error);
}

/* ---- Messages ---- */

static bool has_content(const json *object, const char *name) {
    return json_text(object, name).length || json_count(json_get(object, name));
}

/* `answered` means that a user's message comes later. A system message that asks to be cleared at
 * that point is then dropped. */
static bool read_system_message(content_reader *reader, const json *message, bool answered,
                                bough_error *error) {
    if (answered && slice_is(json_text(message, "clear_at"), "next_user_message")) return true;
    if (has_content(message, "content")) transcript_begin(reader->script, "system");
    return content_read(reader, message, "content", read_block, error);
}

/* The summary becomes a user's message, and the blocks after it keep their message's role. */
static bool read_compacted(content_reader *reader, const json *message, const json *summary,
                           bough_error *error) {
    stand_in_summary(reader->script, json_text(summary, "content"));
    if (!content_read(reader, summary, "tool_changes", read_block, error)) return false;
    const json *blocks = json_get(message, "content");
    part_reader *read = has_role(message, "assistant") ? read_assistant_block : read_user_block;
    size_t i = 0;
    while (json_at(blocks, i) != summary) i++;
    while (++i < json_count(blocks))
        if (!read(reader, json_at(blocks, i), error)) return FAIL_IN(error, "content[%zu]", i);
    return true;
}

static bool read_message(content_reader *reader, const json *message, bool answered,
                         bough_error *error) {
    enum { USER, ASSISTANT, SYSTEM };
    static const char *const roles[] = {"user", "assistant", "system", NULL};
    int role = USER;
    if (!field_required(message, "role", error) ||
        !field_choice(message, "role", roles, &role, error))
        return false;
    if (role == SYSTEM) return read_system_message(reader, message, answered, error);
    if (role == ASSISTANT) {
        transcript_assistant(reader->script);
        return content_read(reader, message, "content", read_assistant_block, error);
    }
    if (!has_type(json_at(json_get(message, "content"), 0), "tool_result"))
        transcript_begin(reader->script, "user");
    return field_required(message, "content", error) &&
           content_read(reader, message, "content", read_user_block, error);
}

/* What a first pass over the history finds out, before its messages are read. */
typedef struct {
    size_t first;        /* the message with the last summary, which replaces all earlier ones */
    const json *summary; /* that "compaction" block, or NULL */
    size_t last_user;
    bool is_new; /* the last user message counts as content_reader's `newest` */
} history_outline;

static history_outline outline_of(const json *messages) {
    history_outline out = {0};
    bool after_result = false;
    for (size_t i = 0; i < json_count(messages); i++) {
        const json *message = json_at(messages, i), *blocks = json_get(message, "content");
        for (size_t j = 0; j < json_count(blocks); j++) {
            const json *block = json_at(blocks, j);
            after_result |= has_type(block, "tool_result");
            if (!has_type(block, "compaction") || !json_text(block, "content").length) continue;
            out.first = i;
            out.summary = block;
        }
        if (has_role(message, "assistant")) after_result = false;
        if (!has_role(message, "user")) continue;
        out.last_user = i;
        out.is_new = !after_result;
    }
    return out;
}

static bool read_history(content_reader *reader, const json *messages, chat_fields *out,
                         bough_error *error) {
    history_outline outline = outline_of(messages);
    for (size_t i = outline.first; i < json_count(messages); i++) {
        const json *message = json_at(messages, i), *config = json_get(message, "output_config");
        if (json_get(config, "effort")) out->updated_reasoning = config;
        reader->newest = i == outline.last_user && outline.is_new;
        if (!(outline.summary && i == outline.first
                  ? read_compacted(reader, message, outline.summary, error)
                  : read_message(reader, message, i < outline.last_user, error)))
            return FAIL_IN(error, "messages[%zu]", i);
    }
    return true;
}

bool messages_read(const json *body, chat_fields *out, bough_error *error) {
    const json *messages = NULL;
    transcript *script = &out->script;
    /* Claude Code resends a refused message along with the user's next one. If the error has these
     * words, it drops the image instead. */
    content_reader reader = {
        .call = out->call, .script = script, .image_refusal = "Could not process image"};
    out->wanted.thinking = SWITCH_OFF; /* unless "thinking" asks for it */
    out->wanted.continue_last = true;
    if (has_content(body, "system")) transcript_begin(script, "system");
    return messages_declare_tools(json_get(body, "tools"), &script->tools, error) &&
           content_read(&reader, body, "system", read_instruction, error) &&
           field_required(body, "messages", error) &&
           field_of_kind(body, "messages", JSON_ARRAY, &messages, error) &&
           (json_count(messages) || FAIL(error, BOUGH_INVALID, "'messages' must not be empty")) &&
           read_history(&reader, messages, out, error) &&
           transcript_read(script, &out->wanted.turns, error);
}
