/* Writes tools, calls, results and reasoning into the text of messages, for a template that would
 * leave them out. */
#include "chat/message.h"
#include "chat/syntax/spelling.h"
#include "chat/template/conversation.h"

/* Small models are sensitive to this wording. SmolLM2-1.7B calls tools for ever unless it is told
 * to answer, and it copies <tool_response> tags into its reply. */
static const char RESULT_BEGIN[] = "The function returned this result:\n<result>\n";
static const char RESULT_END[] = "\n</result>";
static const char TOOLS_BEGIN[] = "You can call these functions, one on each line:\n<tools>";
static const char TOOLS_END[] = "\n</tools>\n\n";
static const char EXAMPLE_BEGIN[] =
    "To call one, write its name and arguments as JSON in this form:\n";
static const char EXAMPLE_END[] = "\n\nThe user sends back the function's result. Then answer the "
                                  "question in your own words, in plain text.";

static value example_call(jinja_run *run, const reply_syntax *syntax) {
    dict *function = jinja_new_dict(run), *call = jinja_new_dict(run);
    jinja_set_named(run, function, "name", own_text(run, "NAME"));
    jinja_set_named(run, function, "arguments", own_text(run, "{\"PARAMETER\": VALUE}"));
    jinja_set_named(run, call, "function", jinja_mapping(function));
    list *calls = jinja_new_list(run, 1);
    jinja_append(run, calls, jinja_mapping(call));
    return spelling_with_calls(run, syntax, own_text(run, ""), calls);
}

value tools_as_text(jinja_run *run, const reply_syntax *syntax, const list *tools) {
    value lines = own_text(run, "");
    for (size_t i = 0; i < tools->count; i++) {
        value tool = jinja_to_json(run, member_of(run, tools->items[i], "function"));
        lines = content_join(run, lines, content_between(run, "\n", tool, ""));
    }
    return content_join(
        run, content_between(run, TOOLS_BEGIN, lines, TOOLS_END),
        content_between(run, EXAMPLE_BEGIN, example_call(run, syntax), EXAMPLE_END));
}

static value calls_as_text(jinja_run *run, const reply_syntax *syntax, value message,
                           const list *calls) {
    value out = new_message(run, "assistant",
                            spelling_with_calls(run, syntax, content_of(run, message), calls));
    value reasoning = member_of(run, message, "reasoning_content");
    if (reasoning.kind == KIND_STRING) {
        jinja_set_named(run, out.dict, "reasoning_content", reasoning);
        jinja_set_named(run, out.dict, "thinking", reasoning);
    }
    return out;
}

value message_as_text(jinja_run *run, const tool_habits *tools, value message) {
    value calls = member_of(run, message, "tool_calls");
    if (calls.kind == KIND_LIST && tools->calls == CALLS_AS_TEXT)
        return calls_as_text(run, tools->syntax, message, calls.list);
    if (!tools->results || !has_role(run, message, "tool")) return message;
    bool tagged = tools->results == RESULTS_TAGGED;
    return new_message(run, "user",
                       content_between(run, tagged ? tools->syntax->before_result : RESULT_BEGIN,
                                       content_of(run, message),
                                       tagged ? tools->syntax->after_result : RESULT_END));
}

void reasoning_as_text(jinja_run *run, const adaptation *changes, const list *messages) {
    const reply_syntax *syntax = changes->tools.syntax;
    for (size_t i = messages->count; i-- > 0;) {
        value message = messages->items[i];
        if (changes->keep_reasoning == SWITCH_OFF && is_question(run, message)) return;
        value reasoning = member_of(run, message, "reasoning_content");
        if (!has_role(run, message, "assistant") || !jinja_truth(reasoning)) continue;
        value text =
            content_join(run, spelling_text(run, syntax, syntax->before_reasoning), reasoning);
        text = content_join(run, text, spelling_text(run, syntax, syntax->after_reasoning));
        text = content_join(run, text, content_of(run, message));
        jinja_set_named(run, message.dict, "content",
                        content_join(run, text, spelling_text(run, syntax, syntax->after_answer)));
    }
}
