/* Rewrites a conversation that its template could not render, or would render with a loss. */
#include "chat/conversation.h"
#include "text/jinja/text.h"

/* Around a system text that poses as a user's. Qwen's templates take such a turn for a tool's
 * result and not for a new question, so they keep the reasoning before it. */
#define POSE_BEGIN "<tool_response>\x01"
#define POSE_END "\x01</tool_response>"

static const char TOOLS_BEGIN[] = "You can call these functions, one on each line:\n<tools>";
static const char TOOLS_END[] =
    "\n</tools>\n\nTo call one, write its name and arguments as JSON in this form:\n<tool_call>\n"
    "{\"name\": \"NAME\", \"arguments\": {\"PARAMETER\": VALUE}}\n</tool_call>";

static value own_text(jinja_run *run, const char *text) {
    return jinja_string(run, slice_of(text), false);
}

static value member(jinja_run *run, value object, const char *key) {
    const value *found = jinja_find(run, object.dict, own_text(run, key));
    return found ? *found : jinja_none();
}

static bool has_role(jinja_run *run, value message, const char *role) {
    return slice_is(jinja_bytes(member(run, message, "role").string), role);
}

static const string *content_of(jinja_run *run, value message) {
    value content = member(run, message, "content");
    return content.kind == KIND_STRING ? content.string : own_text(run, "").string;
}

/* A string, or a list of parts. */
static value whole_content(jinja_run *run, value message) {
    value content = member(run, message, "content");
    return content.kind == KIND_LIST ? content : jinja_text(content_of(run, message));
}

static value new_message(jinja_run *run, const char *role, value content) {
    dict *message = jinja_new_dict(run);
    jinja_set_named(run, message, "role", own_text(run, role));
    jinja_set_named(run, message, "content", content);
    return jinja_marked(jinja_mapping(message), true);
}

static const string *between(jinja_run *run, const char *left, const string *text,
                             const char *right) {
    size_t begin = jinja_begin(run);
    jinja_write_ascii(run, left, false);
    jinja_write_string(run, text);
    jinja_write_ascii(run, right, false);
    return jinja_end(run, begin);
}

static void add_parts(jinja_run *run, list *out, value content) {
    if (content.kind == KIND_STRING) jinja_append(run, out, text_part(run, content.string));
    for (size_t i = 0; content.kind == KIND_LIST && i < content.list->count; i++)
        jinja_append(run, out, content.list->items[i]);
}

/* Each is a message's content. */
static value joined(jinja_run *run, value first, value second) {
    if (first.kind == KIND_STRING && second.kind == KIND_STRING)
        return jinja_text(jinja_concatenate(run, first.string, second.string));
    list *parts = jinja_new_list(run, 2);
    add_parts(run, parts, first);
    add_parts(run, parts, second);
    return jinja_marked(jinja_sequence(KIND_LIST, parts), true);
}

static void add_paragraph(jinja_run *run, value message, value added) {
    value content = whole_content(run, message);
    if (content.kind == KIND_LIST || content.string->length)
        added = joined(run, content, joined(run, own_text(run, "\n\n"), added));
    jinja_set_named(run, message.dict, "content", added);
}

/* ---- Tools as text ---- */

static value calls_as_text(jinja_run *run, value message, const list *calls) {
    const string *text = content_of(run, message);
    for (size_t i = 0; i < calls->count; i++) {
        value function = member(run, calls->items[i], "function");
        dict *call = jinja_new_dict(run);
        jinja_set_named(run, call, "name", member(run, function, "name"));
        jinja_set_named(run, call, "arguments", member(run, function, "arguments"));
        const string *body = jinja_to_json(run, jinja_mapping(call)).string;
        const char *open = text->length ? "\n<tool_call>\n" : "<tool_call>\n";
        text = jinja_concatenate(run, text, between(run, open, body, "\n</tool_call>"));
    }
    value out = new_message(run, "assistant", jinja_text(text));
    value reasoning = member(run, message, "reasoning_content");
    if (reasoning.kind == KIND_STRING)
        jinja_set_named(run, out.dict, "reasoning_content", reasoning);
    return out;
}

static value message_as_text(jinja_run *run, value message) {
    value calls = member(run, message, "tool_calls");
    if (calls.kind == KIND_LIST) return calls_as_text(run, message, calls.list);
    if (!has_role(run, message, "tool")) return message;
    value begun = joined(run, own_text(run, "<tool_response>\n"), whole_content(run, message));
    return new_message(run, "user", joined(run, begun, own_text(run, "\n</tool_response>")));
}

static const string *tools_as_text(jinja_run *run, const list *tools) {
    const string *lines = own_text(run, "").string;
    for (size_t i = 0; i < tools->count; i++) {
        const string *tool = jinja_to_json(run, member(run, tools->items[i], "function")).string;
        lines = jinja_concatenate(run, lines, between(run, "\n", tool, ""));
    }
    return between(run, TOOLS_BEGIN, lines, TOOLS_END);
}

/* ---- Channels ---- */

static void complete_tools(jinja_run *run, const list *tools) {
    for (size_t i = 0; i < tools->count; i++) {
        value function = member(run, tools->items[i], "function");
        if (member(run, function, "description").kind == KIND_NONE)
            jinja_set_named(run, function.dict, "description", own_text(run, ""));
        if (member(run, function, "parameters").kind == KIND_NONE)
            jinja_set_named(run, function.dict, "parameters", jinja_mapping(jinja_new_dict(run)));
    }
}

/* Moves the reasoning and text before a message's calls to a message that does not end the turn. */
static void split_off_text(jinja_run *run, list *out, value message) {
    const string *text = content_of(run, message);
    if (!text->length || member(run, message, "tool_calls").kind != KIND_LIST) return;
    value first = new_message(run, "assistant", jinja_text(text));
    jinja_set_named(run, first.dict, "reasoning_content",
                    member(run, message, "reasoning_content"));
    jinja_set_named(run, first.dict, "end_turn", jinja_bool(false));
    jinja_set_named(run, message.dict, "reasoning_content", jinja_none());
    jinja_append(run, out, first);
}

/* ---- The whole list ---- */

static void add_message(jinja_run *run, const adaptation *changes, list *out, value message) {
    const value *last = out->count ? &out->items[out->count - 1] : NULL;
    bool joins = changes->late_system == LATE_SYSTEM_AS_USER;
    if (changes->tools_as_text) {
        joins |= has_role(run, message, "tool");
        message = message_as_text(run, message);
    }
    value content = whole_content(run, message);
    if (last && changes->late_system && has_role(run, message, "system")) {
        if (has_role(run, *last, "system")) {
            add_paragraph(run, *last, content);
            return;
        }
        if (!joins) content = jinja_text(between(run, POSE_BEGIN, content.string, POSE_END));
        message = new_message(run, "user", content);
    }
    if (last && joins && has_role(run, *last, "user") && has_role(run, message, "user")) {
        add_paragraph(run, *last, content);
        return;
    }
    if (changes->channels) split_off_text(run, out, message);
    jinja_append(run, out, message);
}

void adapt_variables(jinja_run *run, const adaptation *changes, value *messages, value *tools) {
    const list *given = messages->list;
    list *out = jinja_new_list(run, given->count + 1);
    bool has_tools = tools->kind == KIND_LIST, describes = has_tools && changes->tools_as_text;
    if (describes && !(given->count && has_role(run, given->items[0], "system")))
        jinja_append(run, out, new_message(run, "system", own_text(run, "")));
    for (size_t i = 0; i < given->count; i++) add_message(run, changes, out, given->items[i]);
    if (has_tools && changes->channels) complete_tools(run, tools->list);
    if (describes) {
        add_paragraph(run, out->items[0], jinja_text(tools_as_text(run, tools->list)));
        *tools = jinja_none();
    }
    messages->list = out;
}

/* ---- Relabelling ---- */

/* Whether the words stand at this place, and came from no request. */
static bool wrote_at(const jinja_output *prompt, size_t at, const char *words) {
    for (; *words; words++, at++)
        if (at >= prompt->text.length || prompt->text.data[at] != *words || prompt->plain.data[at])
            return false;
    return true;
}

static void copy_range(jinja_output *out, const jinja_output *from, size_t start, size_t end) {
    buffer_add(&out->text, from->text.data + start, end - start);
    buffer_add(&out->plain, from->plain.data + start, end - start);
}

bool adapt_prompt(jinja_output *prompt) {
    jinja_output out = {0};
    size_t copied = 0, role = SIZE_MAX; /* where the last "user" since `copied` stands */
    for (size_t at = 0; at < prompt->text.length; at++) {
        if (wrote_at(prompt, at, "user")) role = at;
        bool begins = wrote_at(prompt, at, POSE_BEGIN);
        if (begins && role == SIZE_MAX) {
            jinja_output_free(&out);
            return false;
        }
        if (begins) {
            copy_range(&out, prompt, copied, role);
            chat_write(&out, slice_of("system"), false);
            copied = role + strlen("user");
        }
        if (!begins && !wrote_at(prompt, at, POSE_END)) continue;
        copy_range(&out, prompt, copied, at);
        copied = at + strlen(begins ? POSE_BEGIN : POSE_END);
        at = copied - 1;
        role = SIZE_MAX;
    }
    if (!copied) return true;
    copy_range(&out, prompt, copied, prompt->text.length);
    jinja_output_free(prompt);
    *prompt = out;
    return true;
}
