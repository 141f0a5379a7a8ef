#include "chat/message.h"

value member_of(jinja_run *run, value object, const char *key) {
    const value *found = jinja_find(run, object.dict, own_text(run, key));
    return found ? *found : jinja_none();
}

bool has_role(jinja_run *run, value message, const char *role) {
    return slice_is(jinja_bytes(member_of(run, message, "role").string), role);
}

value content_of(jinja_run *run, value message) {
    value content = member_of(run, message, "content");
    return content.kind == KIND_NONE ? own_text(run, "") : content;
}

value new_message(jinja_run *run, const char *role, value content) {
    dict *message = jinja_new_dict(run);
    jinja_set_named(run, message, "role", own_text(run, role));
    jinja_set_named(run, message, "content", content);
    return jinja_marked(jinja_mapping(message), true);
}

value new_part(jinja_run *run, const char *type) {
    dict *part = jinja_new_dict(run);
    jinja_set_named(run, part, "type", own_text(run, type));
    return jinja_marked(jinja_mapping(part), true);
}

value text_part(jinja_run *run, const string *text) {
    value part = new_part(run, "text");
    jinja_set_named(run, part.dict, "text", jinja_text(text));
    return part;
}

static void add_parts(jinja_run *run, list *out, value content) {
    if (content.kind == KIND_STRING) jinja_append(run, out, text_part(run, content.string));
    for (size_t i = 0; content.kind == KIND_LIST && i < content.list->count; i++)
        jinja_append(run, out, content.list->items[i]);
}

value content_join(jinja_run *run, value first, value second) {
    if (first.kind == KIND_STRING && second.kind == KIND_STRING)
        return jinja_text(jinja_concatenate(run, first.string, second.string));
    list *parts = jinja_new_list(run, 2);
    add_parts(run, parts, first);
    add_parts(run, parts, second);
    return jinja_marked(jinja_sequence(KIND_LIST, parts), true);
}

value content_between(jinja_run *run, const char *left, value content, const char *right) {
    return content_join(run, content_join(run, own_text(run, left), content), own_text(run, right));
}

void add_paragraph(jinja_run *run, value message, value added) {
    value content = content_of(run, message);
    if (!jinja_truth(added)) return;
    if (jinja_truth(content))
        added = content_join(run, content, content_join(run, own_text(run, "\n\n"), added));
    jinja_set_named(run, message.dict, "content", added);
}

bool is_question(jinja_run *run, value message) {
    if (!has_role(run, message, "user")) return false;
    value start = content_of(run, message);
    if (start.kind == KIND_LIST) start = member_of(run, start.list->items[0], "text");
    return start.kind != KIND_STRING ||
           !slice_starts_with(jinja_bytes(jinja_strip(run, start.string, NULL, SIDE_LEFT)),
                              "<tool_response>");
}
