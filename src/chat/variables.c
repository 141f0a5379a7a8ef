/* A conversation as the variables that transformers would give a template. */
#include "base/numbers.h"
#include "chat/conversation.h"
#include "text/jinja/text.h"

enum { MAX_ARGUMENT_VALUES = 100000 };

static value user_text(jinja_run *run, const char *text) {
    return jinja_string(run, slice_of(text), true);
}

static void set_member(jinja_run *run, dict *object, const char *key, value item) {
    jinja_set(run, object, user_text(run, key), item);
}

static value user_dict(dict *object) { return jinja_marked(jinja_mapping(object), true); }

static value user_list(list *items) { return jinja_marked(jinja_sequence(KIND_LIST, items), true); }

/* Leaves in `reader->parsed` the object that the text holds. A blank text holds no arguments. */
static bool parse_arguments(conversation_reader *reader, slice text, bough_error *error) {
    json_free(reader->parsed);
    if (strspn(text.data, " \t\r\n") == text.length) text = slice_of("{}");
    if (!json_parse(text, MAX_ARGUMENT_VALUES, &reader->parsed, error)) return false;
    return json_kind_of(reader->parsed) == JSON_OBJECT ||
           FAIL(error, BOUGH_INVALID, "the JSON must be an object, not %s",
                json_kind_name(reader->parsed));
}

static value convert_call(jinja_run *run, conversation_reader *reader, const json *source,
                          size_t message, size_t index) {
    const json *arguments = json_get(json_get(source, "function"), "arguments");
    if (json_kind_of(arguments) != JSON_OBJECT) {
        if (!parse_arguments(reader, json_string(arguments), run->error)) {
            error_prefix(run->error, "messages[%zu].tool_calls[%zu].function.arguments", message,
                         index);
            jinja_escape(run);
        }
        arguments = reader->parsed;
    }
    value call = jinja_from_json(run, source, true), given = jinja_from_json(run, arguments, true);
    if (reader->style.text_arguments) given = jinja_to_json(run, given);
    set_member(run, jinja_find(run, call.dict, user_text(run, "function"))->dict, "arguments",
               given);
    if (!json_get(source, "type")) set_member(run, call.dict, "type", user_text(run, "function"));
    return call;
}

static value convert_calls(jinja_run *run, conversation_reader *reader, const json *source,
                           size_t message) {
    list *calls = jinja_new_list(run, json_count(source));
    for (size_t i = 0; i < json_count(source); i++)
        jinja_append(run, calls, convert_call(run, reader, json_at(source, i), message, i));
    return user_list(calls);
}

/* Parts are joined with nothing between them, as the templates that take parts do. */
static value convert_content(jinja_run *run, const json *message, call_style style) {
    const json *content = json_get(message, "content");
    value text = jinja_string(run, json_string(content), true);
    if (json_kind_of(content) == JSON_ARRAY) {
        size_t begin = jinja_begin(run);
        for (size_t i = 0; i < json_count(content); i++)
            jinja_write(run, json_string(json_get(json_at(content, i), "text")), true);
        text = jinja_text(jinja_end(run, begin));
    }
    bool only_calls = text.string->length == 0 && json_count(json_get(message, "tool_calls")) > 0;
    return only_calls && style.null_content ? jinja_none() : text;
}

static value convert_role(jinja_run *run, slice role) {
    return jinja_string(run, slice_is(role, "developer") ? slice_of("system") : role, false);
}

static const json *reasoning_of(const json *message) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_get(message, names[i])) return json_get(message, names[i]);
    return NULL;
}

/* As in transformers, null members go, and reasoning is offered under two names. */
static value convert_message(jinja_run *run, conversation_reader *reader, size_t index) {
    const json *source = json_at(reader->turns->messages, index), *reasoning = reasoning_of(source);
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
            if (json_count(m.value) > 0)
                set_member(run, message, m.key, convert_calls(run, reader, m.value, index));
        } else if (m.value) {
            set_member(run, message, m.key, jinja_from_json(run, m.value, true));
        }
    }
    set_member(run, message, "content", content);
    if (reasoning) set_member(run, message, "reasoning_content", thought);
    return user_dict(message);
}

void conversation_bind(jinja_run *run, dict *variables, conversation_reader *reader) {
    const conversation *turns = reader->turns;
    jinja_set_named(run, variables, "add_generation_prompt", jinja_bool(true));
    jinja_set_named(run, variables, "documents", jinja_none());
    for (json_member m = {0}; json_next(turns->variables, &m);)
        jinja_set_named(run, variables, m.key, jinja_from_json(run, m.value, true));

    const json *tools = json_count(turns->tools) > 0 ? turns->tools : NULL;
    jinja_set_named(run, variables, "tools", jinja_from_json(run, tools, true));
    list *messages = jinja_new_list(run, json_count(turns->messages));
    for (size_t i = 0; i < json_count(turns->messages); i++)
        jinja_append(run, messages, convert_message(run, reader, i));
    jinja_set_named(run, variables, "messages", user_list(messages));
}
