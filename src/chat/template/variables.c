/* A conversation as the variables that transformers would give a template. */
#include "chat/message.h"
#include "chat/template/conversation.h"

enum { MAX_ARGUMENT_VALUES = 100000 };

static const char MISSING_RESULT[] = "[This call has no result.]";

static value user_text(jinja_run *run, const char *text) {
    return jinja_string(run, slice_of(text), true);
}

static void set_member(jinja_run *run, dict *object, const char *key, value item) {
    jinja_set(run, object, user_text(run, key), item);
}

static value user_dict(dict *object) { return jinja_marked(jinja_mapping(object), true); }

static value user_list(list *items) { return jinja_marked(jinja_sequence(KIND_LIST, items), true); }

/* Blank text means no arguments. Text that is not a JSON object comes from a call that the model
 * got wrong or could not finish. It stays in the client's history, so it is shown and not
 * refused. */
static value convert_arguments(jinja_run *run, conversation_reader *reader, const json *source) {
    if (json_kind_of(source) == JSON_OBJECT) return jinja_from_json(run, source, true);
    slice text = json_string(source);
    if (strspn(text.data, " \t\r\n") == text.length) return user_dict(jinja_new_dict(run));
    json_free(reader->parsed);
    if (!json_parse(text, MAX_ARGUMENT_VALUES, &reader->parsed, run->error) &&
        run->error->status == BOUGH_NO_MEMORY)
        jinja_escape(run);
    if (json_kind_of(reader->parsed) == JSON_OBJECT)
        return jinja_from_json(run, reader->parsed, true);
    dict *arguments = jinja_new_dict(run);
    set_member(run, arguments, "malformed_arguments", jinja_string(run, text, true));
    return user_dict(arguments);
}

static value convert_call(jinja_run *run, conversation_reader *reader, const json *source) {
    const json *arguments = json_get(json_get(source, "function"), "arguments");
    value call = jinja_from_json(run, source, true),
          given = convert_arguments(run, reader, arguments);
    if (reader->style.text_arguments) given = jinja_to_json(run, given);
    set_member(run, jinja_find(run, call.dict, user_text(run, "function"))->dict, "arguments",
               given);
    if (!json_get(source, "type")) set_member(run, call.dict, "type", user_text(run, "function"));
    return call;
}

static value convert_calls(jinja_run *run, conversation_reader *reader, const json *source) {
    list *calls = jinja_new_list(run, json_count(source));
    for (size_t i = 0; i < json_count(source); i++)
        jinja_append(run, calls, convert_call(run, reader, json_at(source, i)));
    return user_list(calls);
}

/* Claude Code starts its system text with a line that differs between conversations, and would keep
 * them from sharing the prefix cache. */
static slice without_billing_line(slice text) {
    if (!slice_starts_with(text, "x-anthropic-billing-header:")) return text;
    size_t line = strcspn(text.data, "\n");
    line += strspn(text.data + line, "\n");
    return (slice){text.data + line, text.length - line};
}

/* Joins the texts from `*at` up to the next image with newlines. An assistant's parts are pieces of
 * one text, which a citation may have cut anywhere, so nothing comes between them. */
static const string *join_texts(jinja_run *run, const json *message, size_t *at) {
    const json *content = json_get(message, "content");
    bool listed = json_kind_of(content) == JSON_ARRAY;
    size_t begin = jinja_begin(run), count = listed ? json_count(content) : 1;
    for (; *at < count && !part_is_image(json_at(content, *at)); ++*at) {
        slice text = json_string(listed ? json_get(json_at(content, *at), "text") : content);
        if (message_has_role(message, "system")) text = without_billing_line(text);
        if (text.length && jinja_begin(run) > begin && !message_has_role(message, "assistant"))
            jinja_write_ascii(run, "\n", true);
        jinja_write(run, text, true);
    }
    return jinja_end(run, begin);
}

static value convert_parts(jinja_run *run, const json *message) {
    size_t count = json_count(json_get(message, "content"));
    list *parts = jinja_new_list(run, count);
    for (size_t at = 0; at < count; at++) {
        const string *text = join_texts(run, message, &at);
        if (text->length) jinja_append(run, parts, text_part(run, text));
        if (at < count) jinja_append(run, parts, new_part(run, "image"));
    }
    return user_list(parts);
}

static value convert_content(jinja_run *run, const json *message, variable_style style) {
    if (message_count_images(message)) return convert_parts(run, message);
    value text = jinja_text(join_texts(run, message, &(size_t){0}));
    bool only_calls = text.string->length == 0 && json_count(message_calls(message)) > 0;
    return only_calls && style.null_content ? jinja_none() : text;
}

static value convert_role(jinja_run *run, slice role) {
    return jinja_string(run, slice_is(role, "developer") ? slice_of("system") : role, false);
}

/* As in transformers, null members are dropped, and reasoning is offered under two names. */
static value convert_message(jinja_run *run, conversation_reader *reader, const json *source) {
    const json *reasoning = message_reasoning(source);
    value thought = jinja_from_json(run, reasoning, true);
    value content = convert_content(run, source, reader->style);
    dict *message = jinja_new_dict(run);
    if (reasoning) set_member(run, message, "thinking", thought);
    for (json_member m = {0}; json_next(source, &m);) {
        if (strcmp(m.key, "role") == 0) {
            set_member(run, message, m.key, convert_role(run, json_string(m.value)));
        } else if (strcmp(m.key, "content") == 0) {
            set_member(run, message, m.key, content);
        } else if (strcmp(m.key, "tool_calls") == 0) {
            if (json_count(message_calls(source)) > 0)
                set_member(run, message, m.key, convert_calls(run, reader, m.value));
        } else if (m.value) {
            set_member(run, message, m.key, jinja_from_json(run, m.value, true));
        }
    }
    set_member(run, message, "content", content);
    if (reasoning) set_member(run, message, "reasoning_content", thought);
    return user_dict(message);
}

/* Some templates find a result's tool name by looking up its id, which fails where ids repeat. */
static void label_result(jinja_run *run, const adaptation *changes, value result,
                         const json *call) {
    const json *id = json_get(call, "id"), *name = json_get(json_get(call, "function"), "name");
    if (id) set_member(run, result.dict, "tool_call_id", jinja_from_json(run, id, true));
    if (needs_all_members(changes))
        set_member(run, result.dict, "name", jinja_from_json(run, name, true));
}

static value convert_entry(jinja_run *run, conversation_reader *reader, history_entry entry) {
    const adaptation *changes = &reader->turns->changes;
    value message = entry.message ? convert_message(run, reader, entry.message)
                                  : new_message(run, "tool", own_text(run, MISSING_RESULT));
    if (!has_role(run, message, "tool")) return message;
    if (entry.call && !entry.repeated) {
        label_result(run, changes, message, entry.call);
        return message;
    }
    value content = content_of(run, message);
    if (entry.repeated) {
        const json *name = json_get(json_get(entry.call, "function"), "name");
        value label = content_between(run, "[Another result of the call to ",
                                      jinja_from_json(run, name, true), ":]\n");
        content = content_join(run, label, content);
    }
    if (changes->tools.results) return new_message(run, "tool", content);
    /* Templates may refuse a result that answers no call. Hermes and Qwen models know
     * these tags. */
    return new_message(run, "user",
                       content_between(run, "<tool_response>\n", content, "\n</tool_response>"));
}

static void bind_switch(jinja_run *run, dict *variables, const char *name, chat_switch state) {
    if (state) jinja_set_named(run, variables, name, jinja_bool(state == SWITCH_ON));
}

static void bind_settings(jinja_run *run, dict *variables, const adaptation *changes) {
    bind_switch(run, variables, "enable_thinking", changes->thinking);
    bind_switch(run, variables, "preserve_thinking", changes->keep_reasoning);
    if (!changes->effort) return;
    jinja_set_named(run, variables, "reasoning_effort", user_text(run, changes->effort));
    jinja_set_named(run, variables, "reasoning_strength", user_text(run, changes->effort));
}

/* None if there are no tools to list. */
static value convert_tools(jinja_run *run, const conversation *turns) {
    size_t count = json_count(turns->tools);
    if (count <= turns->unlisted_tools) return jinja_marked(jinja_none(), true);
    list *tools = jinja_new_list(run, count);
    for (size_t i = 0; i < count - turns->unlisted_tools; i++)
        jinja_append(run, tools, jinja_from_json(run, json_at(turns->tools, i), true));
    return user_list(tools);
}

static void list_contents(jinja_run *run, const list *messages) {
    for (size_t i = 0; i < messages->count; i++) {
        value content = member_of(run, messages->items[i], "content");
        if (content.kind != KIND_STRING) continue;
        list *parts = jinja_new_list(run, 1);
        jinja_append(run, parts, text_part(run, content.string));
        set_member(run, messages->items[i].dict, "content", user_list(parts));
    }
}

void conversation_bind(jinja_run *run, dict *variables, conversation_reader *reader) {
    const conversation *turns = reader->turns;
    jinja_set_named(run, variables, "add_generation_prompt",
                    jinja_bool(turns->changes.last != LAST_CONTINUED));
    jinja_set_named(run, variables, "documents", jinja_none());
    bind_settings(run, variables, &turns->changes);
    if (reader->style.switch_name)
        bind_switch(run, variables, reader->style.switch_name, turns->changes.thinking);
    for (json_member m = {0}; json_next(turns->variables, &m);)
        jinja_set_named(run, variables, m.key, jinja_from_json(run, m.value, true));

    value tools = convert_tools(run, turns);
    size_t count = reader->order.count;
    value messages = user_list(jinja_new_list(run, count));
    for (size_t i = 0; i < count; i++)
        jinja_append(run, messages.list, convert_entry(run, reader, reader->order.entries[i]));
    adapt_variables(run, &turns->changes, &messages, &tools);
    if (reader->style.listed_content) list_contents(run, messages.list);
    if (reader->style.tools_name && tools.kind == KIND_LIST)
        jinja_set_named(run, variables, reader->style.tools_name, tools);
    jinja_set_named(run, variables, "tools", tools);
    jinja_set_named(run, variables, "messages", messages);
}
