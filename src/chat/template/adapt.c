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

/* These wrap the text before a message's calls, while it travels in the message before that one. */
#define MOVED_BEGIN "\x02"
#define MOVED_END "\x03"

/* ---- The variables ---- */

static void complete_tools(jinja_run *run, const list *tools) {
    for (size_t i = 0; i < tools->count; i++) {
        value function = member_of(run, tools->items[i], "function");
        if (member_of(run, function, "description").kind == KIND_NONE)
            jinja_set_named(run, function.dict, "description", own_text(run, ""));
        if (member_of(run, function, "parameters").kind == KIND_NONE)
            jinja_set_named(run, function.dict, "parameters", jinja_mapping(jinja_new_dict(run)));
    }
}

/* A tool result or system message that is converted to a user message is merged with the user
 * message before it. `converted` tells the next call whether this message was converted. */
static void add_message(jinja_run *run, const adaptation *changes, list *out, value message,
                        bool *converted) {
    const value *last = out->count ? &out->items[out->count - 1] : NULL;
    bool as_user = changes->late_system == LATE_SYSTEM_AS_USER, joins = *converted && as_user;
    const reply_syntax *syntax = changes->tools.syntax;
    *converted = changes->tools.results && has_role(run, message, "tool");
    message = message_as_text(run, &changes->tools, message);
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
    if (syntax && syntax->layout->split_message)
        syntax->layout->split_message(run, out, message.dict);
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
    if (changes->fit >= FIT_ALTERNATING || changes->tools.short_ids)
        roles_renumber_calls(run, messages);
    return messages;
}

static void move_texts_back(jinja_run *run, const list *messages) {
    for (size_t i = 0; i < messages->count; i++) {
        value message = messages->items[i], text = content_of(run, message);
        if (!jinja_truth(text) || member_of(run, message, "tool_calls").kind != KIND_LIST) continue;
        if (!i || has_role(run, messages->items[i - 1], "assistant"))
            jinja_fail(run, "the template has no place for the text before a call");
        value before = messages->items[i - 1];
        jinja_set_named(run, before.dict, "content",
                        content_join(run, content_of(run, before),
                                     content_between(run, MOVED_BEGIN, text, MOVED_END)));
        jinja_set_named(run, message.dict, "content", own_text(run, ""));
    }
}

void adapt_variables(jinja_run *run, const adaptation *changes, value *messages, value *tools) {
    list *given = messages->list, *out = jinja_new_list(run, given->count + 2);
    if (changes->last == LAST_CONTINUED) {
        value last = given->items[given->count - 1];
        jinja_set_named(run, last.dict, "content",
                        content_between(run, "", content_of(run, last), CUT_MARK_AND_SPACE));
    }
    if (changes->schema) answer_schema_show(run, given, changes->schema);
    bool has_tools = tools->kind == KIND_LIST, describes = has_tools && changes->tools.described;
    if (describes && !has_role(run, given->items[0], "system"))
        jinja_append(run, out, new_message(run, "system", own_text(run, "")));
    bool converted = false;
    for (size_t i = 0; i < given->count; i++)
        add_message(run, changes, out, given->items[i], &converted);
    if (changes->writes_reasoning) reasoning_as_text(run, changes, out);
    if (describes) {
        add_paragraph(run, out->items[0], tools_as_text(run, changes->tools.syntax, tools->list));
        *tools = jinja_none();
    } else if (has_tools && needs_all_members(changes)) {
        complete_tools(run, tools->list);
    }
    messages->list = fit_roles(run, changes, out);
    if (changes->tools.calls == CALLS_AFTER_MOVED_TEXT) move_texts_back(run, messages->list);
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

/* The first offset from `at` on where the template or Bough wrote the words; else the length. */
static size_t find_own(const jinja_output *prompt, size_t at, const char *words) {
    while (at < prompt->text.length && !wrote_at(prompt, at, words)) at++;
    return at;
}

bool adapt_move_text(jinja_output *prompt, const reply_syntax *syntax) {
    jinja_output out = {0};
    size_t copied = 0, length = prompt->text.length;
    for (size_t begin; (begin = find_own(prompt, copied, MOVED_BEGIN)) < length;) {
        size_t end = find_own(prompt, begin, MOVED_END);
        size_t call = find_own(prompt, end, marker_text(&syntax->markers, *CALL_OPEN));
        if (call == length) {
            jinja_output_free(&out);
            return false;
        }
        copy_range(&out, prompt, copied, begin);
        copy_range(&out, prompt, end + 1, call);
        copy_range(&out, prompt, begin + 1, end);
        copied = call;
    }
    if (!copied) return true;
    copy_range(&out, prompt, copied, length);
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
