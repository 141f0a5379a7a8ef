/* Rewrites a conversation that its template cannot render, or would render with parts missing. */
#include "base/utf8.h"
#include "chat/message.h"
#include "chat/template/conversation.h"

/* These wrap a system message that is rendered as a user message. Qwen's templates treat such a
 * turn as a tool result and not as a new question, so they keep the reasoning before it. */
#define POSE_BEGIN "<tool_response>\x01"
#define POSE_END "\x01</tool_response>"

/* This is appended to a message that the model is to continue, and the prompt is cut where it
 * appears. Its trailing space reveals whether the template trims that message. */
#define CUT_MARK "BOUGH_CONTINUES_HERE"
#define CUT_MARK_AND_SPACE CUT_MARK " "

/* Small models are sensitive to this wording. SmolLM2-1.7B calls tools for ever unless it is told
 * to answer, and it copies <tool_response> tags into its reply. */
static const char RESULT_BEGIN[] = "The function returned this result:\n<result>\n";
static const char RESULT_END[] = "\n</result>";
static const char TOOLS_BEGIN[] = "You can call these functions, one on each line:\n<tools>";
static const char TOOLS_END[] =
    "\n</tools>\n\nTo call one, write its name and arguments as JSON in this form:\n<tool_call>\n"
    "{\"name\": \"NAME\", \"arguments\": {\"PARAMETER\": VALUE}}\n</tool_call>\n\n"
    "The user sends back the function's result. Then answer the question in your own words, in "
    "plain text.";

/* ---- Tools as text ---- */

static value calls_as_text(jinja_run *run, value message, const list *calls) {
    value text = content_of(run, message);
    for (size_t i = 0; i < calls->count; i++) {
        value function = member_of(run, calls->items[i], "function");
        dict *call = jinja_new_dict(run);
        jinja_set_named(run, call, "name", member_of(run, function, "name"));
        jinja_set_named(run, call, "arguments", member_of(run, function, "arguments"));
        value body = jinja_to_json(run, jinja_mapping(call));
        const char *open = jinja_truth(text) ? "\n<tool_call>\n" : "<tool_call>\n";
        text = content_join(run, text, content_between(run, open, body, "\n</tool_call>"));
    }
    value out = new_message(run, "assistant", text);
    value reasoning = member_of(run, message, "reasoning_content");
    if (reasoning.kind == KIND_STRING) {
        jinja_set_named(run, out.dict, "reasoning_content", reasoning);
        jinja_set_named(run, out.dict, "thinking", reasoning);
    }
    return out;
}

static value message_as_text(jinja_run *run, value message) {
    value calls = member_of(run, message, "tool_calls");
    if (calls.kind == KIND_LIST) return calls_as_text(run, message, calls.list);
    if (!has_role(run, message, "tool")) return message;
    return new_message(run, "user",
                       content_between(run, RESULT_BEGIN, content_of(run, message), RESULT_END));
}

static value tools_as_text(jinja_run *run, const list *tools) {
    value lines = own_text(run, "");
    for (size_t i = 0; i < tools->count; i++) {
        value tool = jinja_to_json(run, member_of(run, tools->items[i], "function"));
        lines = content_join(run, lines, content_between(run, "\n", tool, ""));
    }
    return content_between(run, TOOLS_BEGIN, lines, TOOLS_END);
}

/* ---- Channels ---- */

static void complete_tools(jinja_run *run, const list *tools) {
    for (size_t i = 0; i < tools->count; i++) {
        value function = member_of(run, tools->items[i], "function");
        if (member_of(run, function, "description").kind == KIND_NONE)
            jinja_set_named(run, function.dict, "description", own_text(run, ""));
        if (member_of(run, function, "parameters").kind == KIND_NONE)
            jinja_set_named(run, function.dict, "parameters", jinja_mapping(jinja_new_dict(run)));
    }
}

/* Moves the reasoning and text before a message's calls to a message that does not end the turn. */
static void split_off_text(jinja_run *run, list *out, value message) {
    value text = content_of(run, message);
    if (!jinja_truth(text) || member_of(run, message, "tool_calls").kind != KIND_LIST) return;
    value first = new_message(run, "assistant", text);
    jinja_set_named(run, first.dict, "reasoning_content",
                    member_of(run, message, "reasoning_content"));
    jinja_set_named(run, first.dict, "end_turn", jinja_bool(false));
    jinja_set_named(run, message.dict, "reasoning_content", jinja_none());
    jinja_set_named(run, message.dict, "content", own_text(run, ""));
    jinja_append(run, out, first);
}

/* ---- The whole list ---- */

/* A tool result or system message that is converted to a user message is merged with the user
 * message before it. `converted` tells the next call whether this message was converted. */
static void add_message(jinja_run *run, const adaptation *changes, list *out, value message,
                        bool *converted) {
    const value *last = out->count ? &out->items[out->count - 1] : NULL;
    bool as_user = changes->late_system == LATE_SYSTEM_AS_USER, joins = *converted && as_user;
    *converted = writes_calls_as_text(changes) && has_role(run, message, "tool");
    if (writes_calls_as_text(changes)) message = message_as_text(run, message);
    value content = content_of(run, message);
    if (last && changes->late_system && has_role(run, message, "system")) {
        if (has_role(run, *last, "system")) {
            add_paragraph(run, *last, content);
            return;
        }
        if (!as_user) content = content_between(run, POSE_BEGIN, content, POSE_END);
        message = new_message(run, "user", content);
        *converted = as_user;
    }
    if (last && (joins || *converted) && has_role(run, *last, "user") &&
        has_role(run, message, "user")) {
        add_paragraph(run, *last, content);
        return;
    }
    if (changes->channels) split_off_text(run, out, message);
    jinja_append(run, out, message);
}

static void keep_only_text(jinja_run *run, list *messages) {
    for (size_t i = 0; i < messages->count; i++) {
        value given = messages->items[i];
        messages->items[i] = new_message(run, has_role(run, given, "user") ? "user" : "assistant",
                                         content_of(run, given));
    }
}

static list *fit_roles(jinja_run *run, const adaptation *changes, list *messages) {
    if (changes->system_as_user || changes->fit == FIT_ONLY_TEXT) roles_fold_system(run, messages);
    if (changes->fit == FIT_ONLY_TEXT) keep_only_text(run, messages);
    if (changes->fit >= FIT_USER_FIRST) messages = roles_start_with_user(run, messages);
    if (changes->fit >= FIT_ALTERNATING)
        messages = roles_alternate(run, messages, changes->last == LAST_CONTINUED);
    return messages;
}

void adapt_variables(jinja_run *run, const adaptation *changes, value *messages, value *tools) {
    list *given = messages->list, *out = jinja_new_list(run, given->count + 2);
    if (changes->last == LAST_CONTINUED) {
        value last = given->items[given->count - 1];
        jinja_set_named(run, last.dict, "content",
                        content_between(run, "", content_of(run, last), CUT_MARK_AND_SPACE));
    }
    if (changes->schema) answer_schema_show(run, given, changes->schema);
    bool has_tools = tools->kind == KIND_LIST, describes = has_tools && changes->tools_as_text;
    if (describes && !has_role(run, given->items[0], "system"))
        jinja_append(run, out, new_message(run, "system", own_text(run, "")));
    bool converted = false;
    for (size_t i = 0; i < given->count; i++)
        add_message(run, changes, out, given->items[i], &converted);
    if (describes) {
        add_paragraph(run, out->items[0], tools_as_text(run, tools->list));
        *tools = jinja_none();
    } else if (has_tools && (changes->channels || changes->fit >= FIT_ALTERNATING)) {
        complete_tools(run, tools->list);
    }
    messages->list = fit_roles(run, changes, out);
}

/* ---- The rendered prompt ---- */

/* Whether the words are at this offset, and were written by the template or Bough, not the
 * client. */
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

bool adapt_relabel(jinja_output *prompt) {
    jinja_output out = {0};
    size_t copied = 0, role = SIZE_MAX; /* the offset of the last "user" since `copied` */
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

/* Python's rstrip. */
static size_t length_without_space(slice text) {
    size_t length = 0;
    for (size_t at = 0; at < text.length;) {
        int32_t code;
        at += utf8_next(text.data + at, text.length - at, &code);
        if (!jinja_is_space(code)) length = at;
    }
    return length;
}

bool adapt_cut(jinja_output *prompt) {
    size_t at = prompt->text.length;
    while (at && !wrote_at(prompt, at - 1, CUT_MARK)) at--;
    if (!at--) return false;
    if (!wrote_at(prompt, at, CUT_MARK_AND_SPACE))
        at = length_without_space((slice){prompt->text.data, at});
    buffer_truncate(&prompt->text, at);
    buffer_truncate(&prompt->plain, at);
    return true;
}
