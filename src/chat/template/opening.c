#include "chat/template/opening.h"

#include "chat/template/template.h"

#include <stdlib.h>

bool opening_check_name_length(slice name, bough_error *error) {
    return name.length <= MAX_TOOL_NAME ||
           FAIL(error, BOUGH_INVALID, "the tool name '%.64s...' is longer than %d bytes", name.data,
                MAX_TOOL_NAME);
}

static bool check_tool_names(const json *tools, bough_error *error) {
    for (size_t i = 0; i < json_count(tools); i++) {
        slice name = json_string(json_get(json_get(json_at(tools, i), "function"), "name"));
        if (!opening_check_name_length(name, error)) return false;
        size_t good = 0;
        while (is_name_byte(name.data[good])) good++;
        if (!good || good < name.length)
            return FAIL(error, BOUGH_INVALID,
                        "the tool name '%.64s' must not be empty, or hold < > \" \\ or a control "
                        "character",
                        name.data);
    }
    return true;
}

static chat_switch thinking_of(const chat_request *wanted) {
    const json *variable = json_get(wanted->turns.variables, "enable_thinking");
    if (json_kind_of(variable) != JSON_BOOL) return wanted->thinking;
    return json_flag(variable, false) ? SWITCH_ON : SWITCH_OFF;
}

static bool has_text(const json *message) {
    const json *content = json_get(message, "content");
    for (size_t i = 0; i < json_count(content); i++)
        if (json_string(json_get(json_at(content, i), "text")).length) return true;
    return json_string(content).length > 0;
}

static last_message last_message_of(const chat_request *wanted) {
    size_t count = json_count(wanted->turns.messages);
    const json *last = json_at(wanted->turns.messages, count - 1);
    if (!message_has_role(last, "assistant") || json_count(message_calls(last)))
        return LAST_AS_GIVEN;
    if (has_text(last)) return wanted->continue_last ? LAST_CONTINUED : LAST_AS_GIVEN;
    /* An empty assistant message is a client's placeholder for the reply. */
    if (!json_string(message_reasoning(last)).length)
        return count > 1 ? LAST_OMITTED : LAST_AS_GIVEN;
    bool constrained = wanted->json || wanted->must_call;
    return wanted->continue_last && !constrained ? LAST_CONTINUED : LAST_AS_GIVEN;
}

static bool choose_schema(const chat_request *wanted, adaptation *changes, bough_error *error) {
    if (wanted->must_call || changes->last == LAST_CONTINUED || !json_count(wanted->schema))
        return true;
    bool found;
    if (!answer_schema_find(wanted->turns.messages, wanted->schema, &found, error)) return false;
    changes->schema = found ? NULL : wanted->schema;
    return true;
}

static bool has_user(const json *messages) {
    for (size_t i = 0; i < json_count(messages); i++)
        if (message_has_role(json_at(messages, i), "user")) return true;
    return false;
}

static void use_only_text(tool_habits *tools) {
    tools->calls = CALLS_AS_TEXT;
    tools->results = RESULTS_EXPLAINED;
    /* Calls that are messages of their own cannot stand inside another. */
    if (tools->syntax->layout->split_message) tools->syntax = DEFAULT_SYNTAX;
}

/* Renders the conversation with the smallest change that the template accepts. If every attempt
 * fails, the last error is reported, since the history's shape cannot be its cause. */
static bool render_fitted(const variant *chosen, conversation turns, jinja_output *out,
                          bough_error *error) {
    adaptation *changes = &turns.changes;
    changes->fit = chosen->needs_user && !has_user(turns.messages) ? FIT_USER_FIRST : FIT_AS_GIVEN;
    while (!variant_render(chosen, &turns, out, error)) {
        if (changes->fit == FIT_ONLY_TEXT || error->status == BOUGH_NO_MEMORY || out->over_limit)
            return false;
        jinja_output_free(out);
        changes->fit++;
        if (changes->fit >= FIT_ALTERNATING) changes->late_system = LATE_SYSTEM_AS_USER;
        if (changes->fit == FIT_ONLY_TEXT) use_only_text(&changes->tools);
    }
    return true;
}

/* Whether the prompt ends with these words, ignoring white space, and the template wrote them. */
static bool ends_with(const jinja_output *prompt, const char *words) {
    if (!words) return false;
    slice text = buffer_view(&prompt->text);
    while (text.length && strchr(WHITE_SPACE, text.data[text.length - 1])) text.length--;
    return slice_ends_with(text, words) && !prompt->plain.data[text.length - 1];
}

static reply_start find_start(const chat_opening *opening, const variant *chosen) {
    const marker_set *markers = &opening->syntax->markers;
    if (opening->continues) return START_ANSWER;
    if (ends_with(&opening->prompt, marker_text(markers, *THINK_OPEN))) return START_REASONING;
    if (ends_with(&opening->prompt, marker_text(markers, *THINK_CLOSE)) || !chosen->thinks)
        return START_ANSWER;
    return START_UNDECIDED;
}

/* Past reasoning is written only while the model thinks, since a template that has thinking off
 * may give each past turn an empty block of its own. The system text can overrule the switch, as
 * SmolLM3's /think does, so only the prompt shows which it is. */
static bool render_opening(chat_opening *out, const variant *chosen, conversation turns,
                           bough_error *error) {
    bool *writes = &turns.changes.writes_reasoning;
    *writes = chosen->drops_reasoning && turns.changes.thinking != SWITCH_OFF;
    if (!render_fitted(chosen, turns, &out->prompt, error)) return false;
    out->start = find_start(out, chosen);
    if (!chosen->drops_reasoning || out->continues || *writes == (out->start != START_ANSWER))
        return true;
    *writes = !*writes;
    jinja_output_free(&out->prompt);
    return render_fitted(chosen, turns, &out->prompt, error);
}

/* Turns thinking off. Not every template has a switch for that, so this extends the prompt to where
 * the answer starts. */
static void stop_thinking(chat_opening *out, const chat_request *wanted) {
    const char *added = out->syntax->layout->skip_reasoning(out->syntax, out->start,
                                                            json_count(wanted->turns.tools) > 0);
    if (!added) return;
    for (; *added; added++)
        chat_write(&out->prompt,
                   is_marker(*added) ? slice_of(marker_text(&out->syntax->markers, *added))
                                     : (slice){added, 1},
                   false);
    out->start = START_ANSWER;
}

static bool order_images(chat_opening *out, const conversation *turns, bough_error *error) {
    if (!turns->image_count) return true;
    out->images = history_order_images(turns->messages, turns->images, turns->image_count, error);
    return out->images != NULL;
}

bool opening_make(chat_opening *out, const chat_template *chat, const chat_request *wanted,
                  bough_error *error) {
    *out = (chat_opening){.vocabulary = chat->vocabulary};
    conversation turns = wanted->turns;
    const variant *chosen = variant_for(chat, &turns, error);
    if (!chosen || !check_tool_names(turns.tools, error)) return false;
    chat_switch thinking = thinking_of(wanted);
    bool is_off_by_default = chat->thinks_only_if_asked && !thinking && !wanted->thinking_budget;
    turns.changes = (adaptation){
        .thinking = is_off_by_default ? SWITCH_OFF : thinking,
        .keep_reasoning = wanted->keep_reasoning,
        .effort = wanted->effort ? chosen->efforts[wanted->effort - EFFORT_LOW] : NULL,
        .late_system = chosen->late_system,
        .system_as_user = chosen->system_as_user,
        .tools = chosen->tools,
        .last = last_message_of(wanted),
    };
    out->continues = turns.changes.last == LAST_CONTINUED;
    out->drops_space =
        !out->continues && (chosen->spaces_reply || tokenizer_strips_first_space(chat->vocabulary));
    if (!variant_syntax(chosen, json_count(turns.tools) ? turns.variables : NULL, &out->syntax,
                        error))
        return false;
    turns.changes.tools.syntax = out->syntax;
    if (!choose_schema(wanted, &turns.changes, error) ||
        !render_opening(out, chosen, turns, error) || !order_images(out, &turns, error))
        return false;
    if (!out->continues && thinking == SWITCH_OFF) stop_thinking(out, wanted);
    out->may_think = out->start != START_ANSWER && thinking != SWITCH_OFF;
    return buffer_check(&out->prompt.text, error) && buffer_check(&out->prompt.plain, error) &&
           tokenizer_encode(chat->vocabulary, buffer_view(&out->prompt.text),
                            (const uint8_t *)out->prompt.plain.data, BOUGH_PARSE_SPECIAL,
                            &out->tokens, error);
}

void opening_close(chat_opening *opening) {
    jinja_output_free(&opening->prompt);
    free(opening->tokens.items);
    free(opening->images);
}
