#include "chat/opening.h"

#include "chat/template.h"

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

/* The last message, if it is an assistant's that calls no tool. */
static const json *last_if_assistant(const json *messages) {
    const json *last = json_at(messages, json_count(messages) - 1);
    bool is_assistant = slice_is(json_string(json_get(last, "role")), "assistant");
    return is_assistant && !json_count(json_get(last, "tool_calls")) ? last : NULL;
}

/* Whether the template's own text ends with these words, but for white space. */
static bool ends_with(const jinja_output *prompt, const char *words) {
    slice text = buffer_view(&prompt->text);
    while (text.length && strchr(WHITE_SPACE, text.data[text.length - 1])) text.length--;
    return slice_ends_with(text, words) && !prompt->plain.data[text.length - 1];
}

static reply_start find_start(const jinja_output *prompt, const variant *chosen) {
    if (ends_with(prompt, marker_text(*THINK_OPEN))) return START_REASONING;
    if (ends_with(prompt, marker_text(*THINK_CLOSE)) || !chosen->thinks) return START_ANSWER;
    return START_UNDECIDED;
}

/* Takes the prompt on to where the answer's text starts, past any reasoning that is given. */
static void open_answer(chat_opening *out, slice reasoning) {
    jinja_output *prompt = &out->prompt;
    bool channels = out->syntax == SYNTAX_CHANNELS;
    if (reasoning.length && out->start == START_UNDECIDED)
        chat_write(prompt, slice_of(channels ? " to=self<|message|>" : "<think>\n"), false);
    if (out->start == START_REASONING || (reasoning.length && out->start == START_UNDECIDED)) {
        chat_write(prompt, reasoning, true);
        chat_write(prompt, slice_of(channels ? "<|eom|><|start|>assistant" : "\n</think>\n\n"),
                   false);
    }
    if (channels) chat_write(prompt, slice_of(" to=user<|message|>"), false);
    out->start = START_ANSWER;
}

static void continue_message(chat_opening *out, const json *message) {
    const json *content = json_get(message, "content");
    open_answer(out, json_string(json_get(message, "reasoning_content")));
    chat_write(&out->prompt, json_string(content), true);
    for (size_t i = 0; i < json_count(content); i++)
        chat_write(&out->prompt, json_string(json_get(json_at(content, i), "text")), true);
    out->continues = true;
}

/* Not every template has a switch. With channels and tools, the recipient must stay open. */
static void stop_thinking(chat_opening *out, const chat_request *wanted) {
    bool channels = out->syntax == SYNTAX_CHANNELS;
    if (channels ? !json_count(wanted->turns.tools) : out->start == START_REASONING)
        open_answer(out, slice_of(""));
}

bool opening_make(chat_opening *out, const chat_template *chat, const chat_request *wanted,
                  bough_error *error) {
    *out = (chat_opening){.vocabulary = chat->vocabulary};
    conversation turns = wanted->turns;
    const variant *chosen = variant_for(chat, &turns, error);
    if (!chosen || !check_tool_names(turns.tools, error)) return false;
    /* An empty one is a client's placeholder for the reply. */
    const json *last = json_count(turns.messages) > 1 ? last_if_assistant(turns.messages) : NULL;
    bool continues = last && has_text(last) && wanted->continue_last;
    turns.changes = (adaptation){
        .thinking = thinking_of(wanted),
        .keep_reasoning = wanted->keep_reasoning,
        .effort = wanted->effort ? chosen->efforts[wanted->effort - EFFORT_LOW] : NULL,
        .late_system = chosen->late_system,
        .tools_as_text = !chosen->has_tools,
        .channels = chosen->syntax == SYNTAX_CHANNELS,
        .omit_last = continues || (last && !has_text(last)),
    };
    if (!variant_render(chosen, &turns, &out->prompt, error)) return false;
    if (!variant_syntax(chosen, json_count(turns.tools) ? turns.variables : NULL, &out->syntax,
                        error))
        return false;
    out->start = find_start(&out->prompt, chosen);
    if (continues)
        continue_message(out, last);
    else if (turns.changes.thinking == SWITCH_OFF)
        stop_thinking(out, wanted);
    out->may_think = out->start != START_ANSWER && turns.changes.thinking != SWITCH_OFF;
    return buffer_check(&out->prompt.text, error) && buffer_check(&out->prompt.plain, error) &&
           tokenizer_encode(chat->vocabulary, buffer_view(&out->prompt.text),
                            (const uint8_t *)out->prompt.plain.data, BOUGH_PARSE_SPECIAL,
                            &out->tokens, error);
}

void opening_close(chat_opening *opening) {
    jinja_output_free(&opening->prompt);
    free(opening->tokens.items);
}
