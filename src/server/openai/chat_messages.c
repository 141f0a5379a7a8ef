#include "server/openai/chat_messages.h"

#include "chat/template/conversation.h"
#include "server/content/content.h"
#include "server/content/stand_in.h"
#include "server/openai/responses.h"
#include "server/request/fields.h"

/* ---- Content ---- */

/* "function" is the deprecated role for tool results. */
static bool is_result(const json *message) {
    return message_has_role(message, "tool") || message_has_role(message, "function");
}

/* The role that decides how the message's parts are read. Any other role counts as "system". */
static const char *reading_role(const json *message) {
    if (message_has_role(message, "user")) return "user";
    if (message_has_role(message, "assistant")) return "assistant";
    return is_result(message) ? "tool" : "system";
}

/* LangChain sends bare strings as parts, and keeps the thinking blocks of other providers. */
static bool read_part(content_reader *reader, const json *part, bough_error *error) {
    if (json_kind_of(part) == JSON_STRING)
        transcript_text(reader->script, json_string(part));
    else if (transcript_has_role(reader->script, "assistant") && has_type(part, "thinking"))
        transcript_reasoning(reader->script, json_text(part, "thinking"));
    else
        return content_read_part(reader, part, error);
    return true;
}

/* Ollama's clients send bare base64 files beside the content. */
static bool read_bare_images(content_reader *reader, const json *images, bough_error *error) {
    for (size_t i = 0; i < json_count(images); i++) {
        buffer text = {0};
        json *part = NULL;
        buffer_add_text(&text, "{\"type\":\"image_url\",\"image_url\":");
        json_write(&text, json_at(images, i));
        buffer_add_byte(&text, '}');
        bool ok = buffer_check(&text, error) &&
                  json_parse(buffer_view(&text), SIZE_MAX, &part, error) &&
                  content_read_part(reader, part, error);
        json_free(part);
        buffer_free(&text);
        if (!ok) return FAIL_IN(error, "images[%zu]", i);
    }
    return true;
}

static bool gather_content(content_reader *reader, const json *message, bough_error *error) {
    transcript_begin(reader->script, reading_role(message));
    const json *images = NULL;
    if (!field_of_kind(message, "images", JSON_ARRAY, &images, error) ||
        !read_bare_images(reader, images, error) ||
        !content_read(reader, message, "content", read_part, error))
        return false;
    transcript_text(reader->script, json_text(message, "refusal"));
    const json *audio = json_get(message, "audio");
    transcript_text(reader->script, json_text(audio, "transcript"));
    if (audio && !json_text(audio, "transcript").length)
        stand_in_left_out(reader->script, "A spoken reply", "only its id was sent");
    return true;
}

/* Moves the transcript's current message into `out`, as its "content" and any reasoning. */
static void move_content(buffer *out, transcript *from, const json *message) {
    buffer_add_text(out, "\"content\":");
    if (from->parts.length)
        buffer_format(out, "[%s,{\"type\":\"text\",\"text\":", from->parts.data);
    json_write_string(out, buffer_view(&from->text));
    if (from->parts.length) buffer_add_text(out, "}]");
    if (from->reasoning.length && !json_get(message, "reasoning_content")) {
        buffer_add_text(out, ",\"reasoning_content\":");
        json_write_string(out, buffer_view(&from->reasoning));
    }
    out->failed |= from->parts.failed || from->text.failed || from->reasoning.failed;
    buffer_free(&from->parts);
    buffer_free(&from->text);
    buffer_free(&from->reasoning);
    from->role = NULL;
}

/* ---- Calls ---- */

/* A custom tool takes one string. As in Responses, the model sees it as a function of one
 * argument. */
static void write_call(buffer *out, const json *call) {
    const json *custom = json_get(call, "custom");
    if (!has_type(call, "custom") || !custom) {
        json_write(out, call);
        return;
    }
    buffer_add_text(out, "{\"id\":");
    json_write(out, json_get(call, "id"));
    buffer_add_text(out, ",\"function\":{\"name\":");
    json_write(out, json_get(custom, "name"));
    buffer_add_text(out, ",\"arguments\":{\"" CUSTOM_ARGUMENT "\":");
    json_write(out, json_get(custom, "input"));
    buffer_add_text(out, "}}}");
}

static void write_calls(buffer *out, const json *message) {
    const json *calls = json_get(message, "tool_calls"), *old = json_get(message, "function_call");
    if (!calls && !old) return;
    buffer_add_text(out, ",\"tool_calls\":");
    if (calls && json_kind_of(calls) != JSON_ARRAY) {
        json_write(out, calls);
        return;
    }
    buffer_add_byte(out, '[');
    for (size_t i = 0; i < json_count(calls); i++) {
        if (i) buffer_add_byte(out, ',');
        write_call(out, json_at(calls, i));
    }
    if (old && !json_count(calls)) {
        buffer_add_text(out, "{\"id\":\"\",\"function\":");
        json_write(out, old);
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
}

/* ---- Messages ---- */

static bool is_rewritten(const char *key) {
    return strcmp(key, "role") == 0 || strcmp(key, "content") == 0 ||
           strcmp(key, "tool_calls") == 0 || strcmp(key, "function_call") == 0 ||
           strcmp(key, "images") == 0;
}

static bool write_message(buffer *out, content_reader *reader, const json *message,
                          bough_error *error) {
    if (json_kind_of(message) != JSON_OBJECT) {
        json_write(out, message);
        return true;
    }
    if (!gather_content(reader, message, error)) return false;
    buffer_add_text(out, "{\"role\":");
    if (is_result(message))
        buffer_add_text(out, "\"tool\"");
    else
        json_write(out, json_get(message, "role"));
    buffer_add_byte(out, ',');
    move_content(out, reader->script, message);
    write_calls(out, message);
    for (json_member member = {0}; json_next(message, &member);) {
        if (!member.value || is_rewritten(member.key)) continue;
        buffer_add_byte(out, ',');
        bool is_name = strcmp(member.key, "tool_name") == 0; /* Ollama's word */
        json_write_string(out, slice_of(is_name ? "name" : member.key));
        buffer_add_byte(out, ':');
        json_write(out, member.value);
    }
    buffer_add_byte(out, '}');
    return true;
}

/* The index of the user's last message, or SIZE_MAX if tools have been used since. A message that
 * directly follows a tool result does not count, because clients whose results hold only text put a
 * tool's image there. */
static size_t find_newest_question(const json *messages) {
    for (size_t i = json_count(messages); i-- > 0;) {
        const json *message = json_at(messages, i);
        if (is_result(message) || json_count(message_calls(message))) break;
        if (message_has_role(message, "user"))
            return i && is_result(json_at(messages, i - 1)) ? SIZE_MAX : i;
    }
    return SIZE_MAX;
}

static bool write_messages(buffer *out, content_reader *reader, const json *messages,
                           bough_error *error) {
    size_t newest = find_newest_question(messages);
    buffer_add_byte(out, '[');
    for (size_t i = 0; i < json_count(messages); i++) {
        if (i) buffer_add_byte(out, ',');
        reader->newest = i == newest;
        if (!write_message(out, reader, json_at(messages, i), error))
            return FAIL_IN(error, "messages[%zu]", i);
    }
    buffer_add_byte(out, ']');
    return buffer_check(out, error);
}

bool chat_messages_read(const json *messages, chat_fields *out, bough_error *error) {
    content_reader reader = {.call = out->call, .script = &out->script};
    buffer text = {0};
    bool ok = write_messages(&text, &reader, messages, error) &&
              json_parse(buffer_view(&text), SIZE_MAX, &out->script.tree, error);
    buffer_free(&text);
    out->wanted.turns.messages = out->script.tree;
    return ok;
}
