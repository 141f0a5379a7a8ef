#include "server/openai/responses_items.h"

#include "base/numbers.h"
#include "server/http/sse.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum {
    ITEM_REASONING,
    ITEM_SUMMARY,
    ITEM_MESSAGE,
    ITEM_FUNCTION,
    ITEM_CUSTOM,
    ITEM_SEARCH
} item_kind;

/* The API's names for each kind of item. An item without a `part` holds its text directly, and one
 * without `events` has no deltas. */
static const struct {
    const char *type, *id_prefix;
    const char *events, *member; /* of the text */
    const char *part, *part_events, *part_index;
} WORDS[] = {
    [ITEM_REASONING] = {"reasoning", "rs", "reasoning_text", "text", "reasoning_text",
                        "content_part", "content_index"},
    [ITEM_SUMMARY] = {"reasoning", "rs", "reasoning_summary_text", "text", "summary_text",
                      "reasoning_summary_part", "summary_index"},
    [ITEM_MESSAGE] = {"message", "msg", "output_text", "text", "output_text", "content_part",
                      "content_index"},
    [ITEM_FUNCTION] = {"function_call", "fc", "function_call_arguments", "arguments"},
    [ITEM_CUSTOM] = {"custom_tool_call", "ctc", "custom_tool_call_input", "input"},
    [ITEM_SEARCH] = {"tool_search_call", "tsc"},
};

typedef struct {
    item_kind kind;
    const chat_part *part;
    size_t index;
    slice space, name; /* of the tool, as the client knows it */
    bool done;
    slice text;   /* empty until it is done */
    json *parsed; /* a call's arguments, if the item does not hold them as they are */
} item;

static item item_open(const item_writer *writer, const chat_part *part, size_t index, bool done,
                      bool *failed) {
    item out = {ITEM_MESSAGE, part, index, .done = done};
    out.text = done ? buffer_view(&part->text) : slice_of("");
    if (part->kind == CHAT_REASONING) out.kind = writer->summarises ? ITEM_SUMMARY : ITEM_REASONING;
    if (part->kind != CHAT_CALL) return out;
    static const item_kind kinds[] = {
        [TOOL_FUNCTION] = ITEM_FUNCTION, [TOOL_CUSTOM] = ITEM_CUSTOM, [TOOL_SEARCH] = ITEM_SEARCH};
    const offered_tool *tool = tool_set_find(&writer->tools, buffer_view(&part->name));
    out.kind = tool ? kinds[tool->kind] : ITEM_FUNCTION;
    out.space = tool ? tool_namespace(tool) : slice_of("");
    out.name = tool ? tool_own_name(tool) : buffer_view(&part->name);
    if (out.kind != ITEM_FUNCTION && done) out.parsed = arguments_parse(out.text, failed);
    const json *input = json_get(out.parsed, CUSTOM_ARGUMENT);
    if (json_kind_of(input) == JSON_STRING) out.text = json_string(input);
    return out;
}

static void write_member(buffer *out, const char *key, slice text) {
    buffer_format(out, ",\"%s\":", key);
    json_write_string(out, text);
}

static void write_id(buffer *out, const char *key, const char *prefix, uint64_t id, size_t index) {
    buffer_format(out, ",\"%s\":\"%s_%016" PRIx64 "_%zu\"", key, prefix, id, index);
}

static void write_part(buffer *out, item_kind kind, slice text) {
    buffer_format(out, "{\"type\":\"%s\"", WORDS[kind].part);
    write_member(out, "text", text);
    buffer_add_text(out, kind == ITEM_MESSAGE ? ",\"annotations\":[],\"logprobs\":[]}" : "}");
}

static void write_parts(buffer *out, const char *key, item_kind kind, slice text) {
    buffer_format(out, ",\"%s\":[", key);
    if (text.length) write_part(out, kind, text);
    buffer_add_byte(out, ']');
}

static void write_item(buffer *out, const item_writer *writer, const item *self) {
    const char *status = !self->done ? "in_progress" : self->part->cut ? "incomplete" : "completed";
    buffer_format(out, "{\"type\":\"%s\",\"status\":\"%s\"", WORDS[self->kind].type, status);
    write_id(out, "id", WORDS[self->kind].id_prefix, writer->id, self->index);
    if (self->part->kind == CHAT_REASONING) {
        write_parts(out, "summary", ITEM_SUMMARY, writer->summarises ? self->text : slice_of(""));
        write_parts(out, "content", ITEM_REASONING, self->text);
    } else if (self->part->kind == CHAT_TEXT) {
        write_member(out, "role", slice_of("assistant"));
        write_parts(out, "content", ITEM_MESSAGE, self->text);
    } else if (self->kind == ITEM_SEARCH) {
        write_id(out, "call_id", "call", writer->id, self->index);
        buffer_add_text(out, ",\"execution\":\"client\",\"arguments\":");
        if (self->parsed)
            json_write(out, self->parsed);
        else
            buffer_add_text(out, "{}");
    } else {
        write_id(out, "call_id", "call", writer->id, self->index);
        if (self->space.length) write_member(out, "namespace", self->space);
        write_member(out, "name", self->name);
        write_member(out, WORDS[self->kind].member, self->text);
    }
    buffer_add_byte(out, '}');
}

void items_write_all(buffer *out, const item_writer *writer, const part_list *parts) {
    buffer_add_byte(out, '[');
    for (size_t i = 0; i < parts->count && parts->items[i].closed; i++) {
        item self = item_open(writer, &parts->items[i], i, true, &out->failed);
        if (i) buffer_add_byte(out, ',');
        write_item(out, writer, &self);
        json_free(self.parsed);
    }
    buffer_add_byte(out, ']');
}

/* ---- Events ---- */

void items_begin_event(buffer *out, item_writer *writer, const char *type) {
    sse_begin_typed(out, type);
    buffer_format(out, ",\"sequence_number\":%d", writer->sequence++);
}

static void begin_event(buffer *out, item_writer *writer, const item *self, const char *subject,
                        const char *verb) {
    char type[64];
    snprintf(type, sizeof type, "response.%s.%s", subject, verb);
    items_begin_event(out, writer, type);
    buffer_format(out, ",\"output_index\":%zu", self->index);
}

static void begin_inner_event(buffer *out, item_writer *writer, const item *self,
                              const char *subject, const char *verb) {
    begin_event(out, writer, self, subject, verb);
    write_id(out, "item_id", WORDS[self->kind].id_prefix, writer->id, self->index);
    if (WORDS[self->kind].part) buffer_format(out, ",\"%s\":0", WORDS[self->kind].part_index);
}

static void write_item_event(buffer *out, item_writer *writer, const item *self) {
    begin_event(out, writer, self, "output_item", self->done ? "done" : "added");
    buffer_add_text(out, ",\"item\":");
    write_item(out, writer, self);
    sse_end_typed(out);
}

static void write_part_event(buffer *out, item_writer *writer, const item *self) {
    if (!WORDS[self->kind].part) return;
    begin_inner_event(out, writer, self, WORDS[self->kind].part_events,
                      self->done ? "done" : "added");
    buffer_add_text(out, ",\"part\":");
    write_part(out, self->kind, self->text);
    sse_end_typed(out);
}

static void write_text_event(buffer *out, item_writer *writer, const item *self, bool whole,
                             slice text) {
    if (!WORDS[self->kind].events) return;
    begin_inner_event(out, writer, self, WORDS[self->kind].events, whole ? "done" : "delta");
    write_member(out, whole ? WORDS[self->kind].member : "delta", text);
    if (self->kind == ITEM_MESSAGE) buffer_add_text(out, ",\"logprobs\":[]");
    sse_end_typed(out);
}

/* A custom tool's input is a JSON string until the call is complete, so it is sent as one delta. */
void items_write_event(buffer *out, item_writer *writer, const chat_event *event) {
    item self = item_open(writer, event->part, event->index, event->kind == CHAT_END, &out->failed);
    if (event->kind == CHAT_BEGIN) {
        write_item_event(out, writer, &self);
        write_part_event(out, writer, &self);
    } else if (event->kind == CHAT_DELTA) {
        if (self.kind != ITEM_CUSTOM) write_text_event(out, writer, &self, false, event->text);
    } else {
        if (self.kind == ITEM_CUSTOM) write_text_event(out, writer, &self, false, self.text);
        write_text_event(out, writer, &self, true, self.text);
        write_part_event(out, writer, &self);
        write_item_event(out, writer, &self);
    }
    json_free(self.parsed);
}

/* ---- Compaction ---- */

void items_write_compaction(buffer *out, const item_writer *writer, const part_list *parts) {
    buffer content = {0};
    buffer_add_text(&content, SUMMARY_PREFIX);
    for (const chat_part *part = parts->items; part < parts->items + parts->count; part++) {
        if (part->kind != CHAT_TEXT) continue;
        buffer_add(&content, part->text.data, part->text.length);
        if (part->cut) buffer_add_text(&content, "\n[The summary was cut off here.]");
    }
    buffer_add_text(out, "{\"type\":\"compaction\"");
    write_id(out, "id", "cmp", writer->id, 0);
    write_member(out, "encrypted_content", buffer_view(&content));
    buffer_add_byte(out, '}');
    out->failed |= content.failed;
    buffer_free(&content);
}

void items_write_compaction_events(buffer *out, item_writer *writer, const part_list *parts) {
    static const char *const types[] = {"response.output_item.added", "response.output_item.done"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        items_begin_event(out, writer, types[i]);
        buffer_add_text(out, ",\"output_index\":0,\"item\":");
        items_write_compaction(out, writer, parts);
        sse_end_typed(out);
    }
}
