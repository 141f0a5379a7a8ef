#include "chat/transcript.h"

#include "base/memory.h"

bool image_list_add(image_list *list, buffer *contents, bough_error *error) {
    bool ok =
        buffer_check(contents, error) && GROW(list->items, list->capacity, list->count + 1, error);
    if (ok)
        list->items[list->count++] = (bough_image){contents->data, contents->length};
    else
        buffer_free(contents);
    *contents = (buffer){0};
    return ok;
}

void image_list_free(image_list *list) {
    for (size_t i = 0; i < list->count; i++) free((void *)list->items[i].data);
    free(list->items);
    *list = (image_list){0};
}

static void write_member(buffer *out, const char *key, slice text) {
    buffer_format(out, ",\"%s\":", key);
    json_write_string(out, text);
}

/* Writes and empties what has been gathered, if anything has. */
static void move_member(buffer *out, const char *key, buffer *text) {
    if (text->length) write_member(out, key, buffer_view(text));
    out->failed |= text->failed;
    buffer_free(text);
}

static void begin_part(transcript *out, const char *type) {
    buffer_format(&out->parts, "%s{\"type\":\"%s\"", out->parts.length ? "," : "", type);
}

static void text_to_part(transcript *out) {
    if (!out->text.length && !out->text.failed) return;
    begin_part(out, "text");
    move_member(&out->parts, "text", &out->text);
    buffer_add_byte(&out->parts, '}');
}

/* Like move_member, for the items of an array. */
static void move_items(buffer *out, const char *key, buffer *items) {
    if (items->length) buffer_format(out, ",\"%s\":[%s]", key, items->data);
    out->failed |= items->failed;
    buffer_free(items);
}

static void end_message(transcript *out) {
    buffer *list = &out->messages;
    if (!out->role) return;
    buffer_format(list, "%s{\"role\":\"%s\"", list->length ? "," : "", out->role);
    if (out->parts.length)
        text_to_part(out);
    else if (!out->text.length)
        write_member(list, "content", slice_of(""));
    move_items(list, "content", &out->parts);
    move_member(list, "content", &out->text);
    move_member(list, "reasoning_content", &out->reasoning);
    move_member(list, "tool_call_id", &out->call_id);
    move_items(list, "tool_calls", &out->calls);
    buffer_add_byte(list, '}');
    out->role = NULL;
}

bool transcript_has_role(const transcript *from, const char *role) {
    return from->role && strcmp(from->role, role) == 0;
}

void transcript_begin(transcript *out, const char *role) {
    end_message(out);
    out->role = role;
}

void transcript_continue(transcript *out, const char *role) {
    if (!transcript_has_role(out, role)) transcript_begin(out, role);
}

void transcript_begin_result(transcript *out, slice call_id) {
    transcript_begin(out, "tool");
    buffer_add(&out->call_id, call_id.data, call_id.length);
}

void transcript_text(transcript *out, slice text) {
    if (!text.length) return;
    if (out->text.length && (out->after_line || !transcript_has_role(out, "assistant")))
        buffer_add_byte(&out->text, '\n');
    buffer_add(&out->text, text.data, text.length);
    out->after_line = false;
}

void transcript_line(transcript *out, buffer *text) {
    if (text->length) {
        out->after_line = true;
        transcript_text(out, buffer_view(text));
        out->after_line = true;
    }
    out->text.failed |= text->failed;
    buffer_free(text);
}

void transcript_image(transcript *out) {
    text_to_part(out);
    begin_part(out, "image_url");
    buffer_add_byte(&out->parts, '}');
}

void transcript_assistant(transcript *out) { transcript_continue(out, "assistant"); }

void transcript_reasoning(transcript *out, slice text) {
    transcript_assistant(out);
    buffer_add(&out->reasoning, text.data, text.length);
}

void transcript_call(transcript *out, slice id, slice name, slice arguments) {
    transcript_assistant(out);
    buffer *list = &out->calls;
    buffer_format(list, "%s{\"type\":\"function\"", list->length ? "," : "");
    write_member(list, "id", id);
    buffer_add_text(list, ",\"function\":{\"name\":");
    json_write_string(list, name);
    write_member(list, "arguments", arguments);
    buffer_add_text(list, "}}");
}

size_t transcript_mark(transcript *out) {
    end_message(out);
    return out->messages.length;
}

void transcript_rewind(transcript *out, size_t mark) {
    end_message(out);
    buffer_truncate(&out->messages, mark);
}

bool transcript_read(transcript *from, conversation *out, bough_error *error) {
    end_message(from);
    json_free(from->tree);
    from->tree = NULL;
    buffer text = {0};
    buffer_format(&text, "[[%s],", buffer_view(&from->messages).data);
    out->unlisted_tools = tool_set_write(&from->tools, &text);
    buffer_add_byte(&text, ']');
    bool ok = buffer_check(&from->messages, error) && buffer_check(&text, error) &&
              json_parse(buffer_view(&text), SIZE_MAX, &from->tree, error);
    buffer_free(&text);
    out->messages = json_at(from->tree, 0);
    out->tools = json_at(from->tree, 1);
    out->images = from->images.items;
    out->image_count = from->images.count;
    return ok;
}

void transcript_free(transcript *from) {
    end_message(from);
    buffer_free(&from->messages);
    tool_set_free(&from->tools);
    json_free(from->tree);
    image_list_free(&from->images);
    *from = (transcript){0};
}
