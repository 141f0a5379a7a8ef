/* Puts messages into the order of roles that strict templates demand: a user's message first, and
 * then the user's and the assistant's in turn. */
#include "chat/message.h"
#include "chat/template/conversation.h"

#include <stdio.h>

static const char MISSING_QUESTION[] = "Please continue.";
static const char MISSING_TEXT[] = "[This message is empty.]";

static bool is_blank(jinja_run *run, value content) {
    return content.kind == KIND_STRING &&
           !jinja_strip(run, content.string, NULL, SIDE_LEFT)->length;
}

static value last_of(const list *messages) { return messages->items[messages->count - 1]; }

static bool ends_with_role(jinja_run *run, const list *messages, const char *role) {
    return messages->count && has_role(run, last_of(messages), role);
}

static void add_own_message(jinja_run *run, list *out, const char *role, const char *text) {
    jinja_append(run, out, new_message(run, role, own_text(run, text)));
}

void roles_fold_system(jinja_run *run, list *messages) {
    if (!has_role(run, messages->items[0], "system")) return;
    value first = new_message(run, "user", content_of(run, messages->items[0]));
    if (messages->count > 1 && has_role(run, messages->items[1], "user")) {
        add_paragraph(run, first, content_of(run, messages->items[1]));
        messages->items++;
        messages->count--;
        messages->capacity--;
    }
    messages->items[0] = first;
}

list *roles_start_with_user(jinja_run *run, list *messages) {
    size_t start = 0;
    while (start < messages->count && has_role(run, messages->items[start], "system")) start++;
    if (start < messages->count && is_question(run, messages->items[start])) return messages;
    list *out = jinja_new_list(run, messages->count + 1);
    for (size_t i = 0; i <= messages->count; i++) {
        if (i == start) add_own_message(run, out, "user", MISSING_QUESTION);
        if (i < messages->count) jinja_append(run, out, messages->items[i]);
    }
    return out;
}

/* ---- Alternation ---- */

/* `first` has no calls, or their results would lie between the two messages. */
static void merge(jinja_run *run, value first, value second) {
    add_paragraph(run, first, content_of(run, second));
    value calls = member_of(run, second, "tool_calls");
    if (calls.kind == KIND_LIST) jinja_set_named(run, first.dict, "tool_calls", calls);
    value before = member_of(run, first, "reasoning_content");
    value reasoning = member_of(run, second, "reasoning_content");
    if (!jinja_truth(reasoning)) return;
    if (jinja_truth(before))
        reasoning = content_join(run, before, content_between(run, "\n\n", reasoning, ""));
    jinja_set_named(run, first.dict, "reasoning_content", reasoning);
    jinja_set_named(run, first.dict, "thinking", reasoning);
}

/* history_order has put the results in their calls' order, but the last may be missing. */
void roles_renumber_calls(jinja_run *run, const list *messages) {
    unsigned number = 0;
    for (size_t i = 0; i < messages->count; i++) {
        value calls = member_of(run, messages->items[i], "tool_calls");
        size_t result = i + 1;
        for (size_t j = 0; calls.kind == KIND_LIST && j < calls.list->count; j++) {
            char id[16];
            snprintf(id, sizeof id, "c%08u", number++);
            jinja_set_named(run, calls.list->items[j].dict, "id", own_text(run, id));
            if (result < messages->count && has_role(run, messages->items[result], "tool"))
                jinja_set_named(run, messages->items[result++].dict, "tool_call_id",
                                own_text(run, id));
        }
    }
}

list *roles_alternate(jinja_run *run, list *messages, bool continues) {
    list *out = jinja_new_list(run, messages->count + 1);
    for (size_t i = 0; i < messages->count; i++) {
        value message = messages->items[i];
        bool is_user = has_role(run, message, "user");
        /* Templates count neither calls nor results as the assistant's turn. */
        if (is_user && ends_with_role(run, out, "tool"))
            add_own_message(run, out, "assistant", MISSING_TEXT);
        if (is_user ? ends_with_role(run, out, "user")
                    : has_role(run, message, "assistant") && ends_with_role(run, out, "assistant"))
            merge(run, last_of(out), message);
        else
            jinja_append(run, out, message);
    }
    if (!continues && ends_with_role(run, out, "assistant"))
        add_own_message(run, out, "user", MISSING_QUESTION);
    for (size_t i = 0; i < out->count; i++)
        if (is_blank(run, content_of(run, out->items[i])) &&
            member_of(run, out->items[i], "tool_calls").kind != KIND_LIST)
            jinja_set_named(run, out->items[i].dict, "content", own_text(run, MISSING_TEXT));
    return out;
}
