/* Shows the model the JSON schema of its answer. A grammar enforces the schema's structure, but
 * only the model can follow its descriptions, and the keywords that no grammar enforces. */
#include "base/utf8.h"
#include "chat/message.h"
#include "chat/template/conversation.h"

enum { MOST_VALUES_SHOWN = 256 }; /* of one enum */

static const char INTRODUCTION[] = "Give your final answer as JSON that follows this schema:\n";

/* ---- Whether the messages already contain the schema ---- */

/* Appends the text's words and numbers, with nothing between them. A schema then gives the same
 * result as JSON of any spacing, as ASCII-escaped JSON, and as Python prints it. */
static void add_words(buffer *out, slice text) {
    for (size_t at = 0; at < text.length;) {
        int32_t code;
        at += utf8_next(text.data + at, text.length - at, &code);
        if (code >= 'A' && code <= 'Z') code += 'a' - 'A';
        if (code > 0xFFFF)
            buffer_format(out, "u%04xu%04x", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
        else if (code > 0x7F)
            buffer_format(out, "u%04x", code);
        else if ((code >= 'a' && code <= 'z') || (code >= '0' && code <= '9') || code == '-' ||
                 code == '.')
            buffer_add_byte(out, (char)code);
    }
}

bool answer_schema_find(const json *messages, const json *schema, bool *found, bough_error *error) {
    buffer text = {0}, wanted = {0}, said = {0};
    json_write(&text, schema);
    add_words(&wanted, buffer_view(&text));
    for (size_t i = 0; i < json_count(messages); i++) {
        const json *content = json_get(json_at(messages, i), "content");
        add_words(&said, json_string(content));
        for (size_t j = 0; j < json_count(content); j++)
            add_words(&said, json_string(json_get(json_at(content, j), "text")));
    }
    *found = memmem(buffer_view(&said).data, said.length, buffer_view(&wanted).data, wanted.length);
    bool ok =
        buffer_check(&text, error) && buffer_check(&wanted, error) && buffer_check(&said, error);
    buffer_free(&text);
    buffer_free(&wanted);
    buffer_free(&said);
    return ok;
}

/* ---- Showing it ---- */

/* The grammar enforces an enum of any length, but a long one would fill the context. */
static value without_long_enums(jinja_run *run, value schema) {
    for (size_t i = 0; schema.kind == KIND_LIST && i < schema.list->count; i++)
        schema.list->items[i] = without_long_enums(run, schema.list->items[i]);
    if (schema.kind != KIND_DICT) return schema;
    dict *kept = jinja_new_dict(run);
    for (size_t i = 0; i < schema.dict->count; i++) {
        dict_entry entry = schema.dict->entries[i];
        if (!slice_is(jinja_bytes(entry.key.string), "enum") || entry.item.kind != KIND_LIST ||
            entry.item.list->count <= MOST_VALUES_SHOWN)
            jinja_set(run, kept, entry.key, without_long_enums(run, entry.item));
    }
    schema.dict = kept;
    return schema;
}

void answer_schema_show(jinja_run *run, list *messages, const json *schema) {
    value shown = without_long_enums(run, jinja_from_json(run, schema, true));
    value text = content_between(run, INTRODUCTION, jinja_to_json(run, shown), "");
    value last = messages->items[messages->count - 1];
    if (is_question(run, last) || has_role(run, last, "system"))
        add_paragraph(run, last, text);
    else
        jinja_append(run, messages, new_message(run, "system", text));
}
