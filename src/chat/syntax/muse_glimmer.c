/* Muse Glimmer's channels. A reply is a run of messages: reasoning goes to=self, the answer goes
 * to=user, and a call goes to its tool, in ATEM tags:
 *
 *    to=self<|message|>Hm.<|eom|><|start|>assistant to=find<|message|><atem:function_calls>
 *   <atem:invoke name="find">
 *   <atem:parameter name="city">Oslo</atem:parameter>
 *   </atem:invoke>
 *   </atem:function_calls>
 *
 * Templates add no white space, so the parser leaves none out. */
#include "chat/message.h"
#include "chat/syntax/parser.h"
#include "chat/syntax/spelling.h"

#define MESSAGE_END THINK_CLOSE /* it ends the reasoning, like any other message */
#define MESSAGE_START OWN_MARKER_1
#define MESSAGE_BODY OWN_MARKER_2
#define NEXT_MESSAGE MESSAGE_END MESSAGE_START "assistant"
#define TO_USER " to=user" MESSAGE_BODY

/* ---- Parsing ---- */

static parser_state parse_header;

static bool end_message(reply_parser *parser) {
    parts_close(parser->parts, false);
    return parser_enter(parser, parse_header);
}

static bool parse_message(reply_parser *parser) {
    static const char *const end[] = {MESSAGE_END, NULL};
    parser->in_call = false;
    return parser_copy_until(parser, parser->reasoning ? CHAT_REASONING : CHAT_TEXT, end) >= 0 &&
           end_message(parser);
}

static bool parse_tool_message(reply_parser *parser) {
    static const char *const ends[] = {"~" MESSAGE_END,
                                       "~<atem:function_calls>|~<atem:invoke name=\"*\">",
                                       "~|<atem:invoke name=\"*\">", NULL};
    parser->in_call = true;
    int found = parser_copy_until(parser, CHAT_TEXT, ends);
    return found == 0 ? end_message(parser)
                      : found > 0 && parser_enter_call(parser, parse_function);
}

static bool parse_header(reply_parser *parser) {
    static const char *const headers[] = {"~to=*" MESSAGE_BODY, "~" MESSAGE_BODY,
                                          "~" MESSAGE_START "assistant~to=*" MESSAGE_BODY,
                                          "~" MESSAGE_START "assistant~" MESSAGE_BODY, NULL};
    input_match found = input_starts(&parser->in, headers);
    parser->in_call = true;
    parser->reasoning = slice_is(found.name, "self");
    if (found.pattern == MATCH_UNSURE) return false;
    bool to_tool = found.name.length && !parser->reasoning && !slice_is(found.name, "user");
    parser->in.at += found.length;
    return parser_enter(parser, to_tool && parser->tools ? parse_tool_message : parse_message);
}

static input_match match_parameter(const reply_parser *parser, kind_set *kinds) {
    static const char *const tag[] = {"~<atem:parameter name=\"*\">", NULL};
    *kinds = ANY_KIND;
    return input_starts(&parser->in, tag);
}

/* A closing tag counts only if valid syntax follows it, so that a value can contain one. */
static input_match find_value_end(reply_parser *parser) {
    static const char *const ends[] = {"</atem:parameter>|~<atem:parameter name=\"*\">",
                                       "</atem:parameter>|~</atem:invoke>",
                                       "</atem:parameter>|~</atem:function_calls>",
                                       "</atem:parameter>|~" MESSAGE_END,
                                       "</atem:parameter>|~$",
                                       "|" MESSAGE_END,
                                       NULL};
    return input_find(&parser->in, ends);
}

static const call_tags ATEM_TAGS = {
    .functions = PATTERNS("~<atem:invoke name=\"*\">"),
    .match_parameter = match_parameter,
    .find_value_end = find_value_end,
    .function_closers = PATTERNS("~</*>"),
    .block_closers = PATTERNS("~</atem:function_calls>"),
};

/* ---- Rendering ---- */

/* With tools, the model must still choose the recipient. */
static const char *skip_reasoning(const reply_syntax *syntax, reply_start start, bool has_tools) {
    (void)syntax;
    (void)start;
    return has_tools ? NULL : TO_USER;
}

/* Moves the reasoning and text before a message's calls to a message that does not end the turn. */
static void split_off_text(jinja_run *run, list *out, dict *members) {
    value message = jinja_mapping(members);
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

/* ---- Constraining ---- */

/* This has no to=self message, because the engine starts the grammar only after the reasoning. */
static grammar_block constrain(const reply_rules *rules) {
    grammar *out = rules->out;
    grammar_block answer = rules->json_answer;
    if (!rules->wants_json) {
        grammar_block calls =
            GRAMMAR_SEQUENCE(out, spelling_rule(rules, NEXT_MESSAGE, NULL), rules->calls);
        answer = GRAMMAR_SEQUENCE(out, grammar_text_without(out, slice_of("")),
                                  GRAMMAR_CHOICE(out, GRAMMAR_EMPTY, calls));
    }
    if (rules->start == START_ANSWER) return answer;
    answer = GRAMMAR_SEQUENCE(out, spelling_rule(rules, TO_USER, NULL), answer);
    return GRAMMAR_SEQUENCE(
        out, spelling_rule(rules, rules->may_think ? "(|" MESSAGE_START "assistant)" : "", NULL),
        rules->must_call ? rules->calls : GRAMMAR_CHOICE(out, answer, rules->calls));
}

static const reply_layout CHANNELS = {
    .starts = {[START_ANSWER] = parse_message,
               [START_REASONING] = parse_message,
               [START_UNDECIDED] = parse_header},
    .answer = parse_message,
    .after_calls = parse_tool_message,
    .constrain = constrain,
    .skip_reasoning = skip_reasoning,
    .reasoning_header = " to=self<|message|>",
    .split_message = split_off_text,
    .needs_all_members = true,
};

const reply_syntax MUSE_GLIMMER_SYNTAX = {
    .name = "channels",
    .markers = {{NULL, "<|eom|>", NULL, NULL, "<|start|>", "<|message|>"}},
    .layout = &CHANNELS,
    .sample_call = "to=find<|message|><atem:function_calls><atem:invokename=\"find\">",
    .tags = &ATEM_TAGS,
    .calls = {.before_name = " to=",
              .after_name = MESSAGE_BODY "<atem:function_calls>\n<atem:invoke name=\"*\">\n",
              .parameters = &(const parameter_format){"<atem:parameter name=\"", "\">",
                                                      "</atem:parameter>\n"},
              .after_arguments = "</atem:invoke>\n</atem:function_calls>",
              .between = NEXT_MESSAGE},
};
