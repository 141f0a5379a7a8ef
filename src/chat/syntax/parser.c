#include "chat/syntax/parser.h"

slice parser_take(reply_parser *parser, size_t length) {
    buffer_truncate(&parser->scratch, 0);
    input_take(&parser->in, length, &parser->scratch);
    return buffer_view(&parser->scratch);
}

/* Adds the text before the first match to a part, and passes over the match. */
static int copy_until(reply_parser *parser, chat_part_kind kind, const char *const *patterns) {
    input_match found = input_find(&parser->in, patterns);
    parts_add(parser->parts, kind, parser_take(parser, found.before));
    parser->in.at += found.length;
    return found.pattern;
}

static bool enter(reply_parser *parser, parser_state *state, const char *skip) {
    parser->state = state;
    parser->skip = skip;
    return true;
}

/* ---- <think> and <tool_call>. The white space that templates put around them is left out. ---- */

static bool parse_answer(reply_parser *parser) {
    static const char *const none[] = {NULL}, *const opened[] = {"~" CALL_OPEN, NULL};
    static const char *const any[] = {"~" CALL_OPEN, UNOPENED_CALL_STARTS, NULL};
    parser->reasoning = false;
    input_match found = input_find(&parser->in, !parser->tools        ? none
                                                : parser->constrained ? opened
                                                                      : any);
    parts_add(parser->parts, CHAT_TEXT, parser_take(parser, found.before));
    if (found.pattern < 0) return false;
    if (found.pattern == 0) parser->unopened_are_calls = false;
    if (found.pattern == 0 || parser->unopened_are_calls)
        return parser_enter_call(parser, parse_call);
    return enter(parser, parse_unopened_call, NULL);
}

bool parser_reject_call(reply_parser *parser) {
    parts_add(parser->parts, CHAT_TEXT, buffer_view(&parser->opener));
    buffer_truncate(&parser->opener, 0);
    parser->in_call = false;
    return enter(parser, parse_answer, NULL);
}

static bool end_reasoning(reply_parser *parser) {
    parts_close(parser->parts, false);
    return enter(parser, parse_answer, "\r\n");
}

/* A call inside the reasoning is just part of the reasoning, unless the turn ends there, since
 * models sometimes forget to close their reasoning. So it is held back until that is known. */
static bool parse_thought_call(reply_parser *parser) {
    static const char *const end[] = {"~" THINK_CLOSE, NULL};
    if (input_find_further(&parser->in, end, &parser->searched).pattern < 0)
        return parser->in.ended && end_reasoning(parser);
    copy_until(parser, CHAT_REASONING, end);
    return end_reasoning(parser);
}

static bool parse_reasoning(reply_parser *parser) {
    static const char *const ends[] = {"~" THINK_CLOSE, NULL};
    static const char *const ends_or_calls[] = {"~" THINK_CLOSE, "~|" CALL_OPEN, NULL};
    parser->reasoning = true;
    input_match found = input_find(&parser->in, parser->tools ? ends_or_calls : ends);
    parts_add(parser->parts, CHAT_REASONING, parser_take(parser, found.before));
    if (found.pattern != 0) return found.pattern > 0 && enter(parser, parse_thought_call, NULL);
    parser->in.at += found.length;
    return end_reasoning(parser);
}

static bool parse_opening(reply_parser *parser) {
    static const char *const think[] = {"~" THINK_OPEN, NULL};
    input_match found = input_starts(&parser->in, think);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    return found.pattern == 0 ? enter(parser, parse_reasoning, WHITE_SPACE)
                              : enter(parser, parse_answer, NULL);
}

/* ---- Channels. Templates add no white space, so none is left out. ---- */

static parser_state parse_header;

static bool end_message(reply_parser *parser) {
    parts_close(parser->parts, false);
    return enter(parser, parse_header, NULL);
}

static bool parse_message(reply_parser *parser) {
    static const char *const end[] = {MESSAGE_END, NULL};
    return copy_until(parser, parser->reasoning ? CHAT_REASONING : CHAT_TEXT, end) >= 0 &&
           end_message(parser);
}

static bool parse_tool_message(reply_parser *parser) {
    static const char *const ends[] = {"~" MESSAGE_END,
                                       "~<atem:function_calls>|~<atem:invoke name=\"*\">",
                                       "~|<atem:invoke name=\"*\">", NULL};
    int found = copy_until(parser, CHAT_TEXT, ends);
    return found == 0 ? end_message(parser)
                      : found > 0 && parser_enter_call(parser, parse_function);
}

static bool parse_header(reply_parser *parser) {
    static const char *const headers[] = {"~to=*" MESSAGE_BODY, "~" MESSAGE_BODY,
                                          "~" MESSAGE_START "assistant~to=*" MESSAGE_BODY,
                                          "~" MESSAGE_START "assistant~" MESSAGE_BODY, NULL};
    input_match found = input_starts(&parser->in, headers);
    parser->reasoning = slice_is(found.name, "self");
    if (found.pattern == MATCH_UNSURE) return false;
    bool to_tool = found.name.length && !parser->reasoning && !slice_is(found.name, "user");
    parser->in.at += found.length;
    return enter(parser, to_tool && parser->tools ? parse_tool_message : parse_message, NULL);
}

/* ---- Both ---- */

bool parse_after_call(reply_parser *parser) {
    /* None of these is text: the space at the end, repeated closers, or a comma between calls. */
    static const char *const leftovers[] = {"~$", "~" CALL_CLOSE, "~</function>", "~,|~" CALL_OPEN,
                                            NULL};
    parser->in_call = false;
    input_match found = input_starts(&parser->in, leftovers);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    return found.pattern > 0 ||
           enter(parser, parser->syntax == SYNTAX_CHANNELS ? parse_tool_message : parse_answer,
                 NULL);
}

void parser_start(reply_parser *parser, reply_start start) {
    parser->reasoning = start == START_REASONING;
    if (parser->syntax == SYNTAX_CHANNELS)
        enter(parser, start == START_UNDECIDED ? parse_header : parse_message, NULL);
    else if (start == START_REASONING)
        enter(parser, parse_reasoning, WHITE_SPACE);
    else
        enter(parser, start == START_UNDECIDED ? parse_opening : parse_answer, NULL);
}

void parser_run(reply_parser *parser) {
    reply_input *in = &parser->in;
    do {
        if (parser->skip) in->at += strspn(input_rest(in).data, parser->skip);
        if (input_rest(in).length) parser->skip = NULL;
    } while (parser->state(parser));
    parser->parts->failed |= in->text.failed || parser->scratch.failed || parser->value.failed ||
                             parser->opener.failed || parser->keys.failed;
}

void parser_add_control(reply_parser *parser, slice piece) {
    bool channels = parser->syntax == SYNTAX_CHANNELS;
    if (!parts_await_control(parser->parts, piece) || parser->reasoning || parser->in_call ||
        (channels && parser->state != parse_message))
        return;
    /* What was held back in case it began a call comes first. */
    input_add_marker(&parser->in, 0);
    slice held = parser_take(parser, input_rest(&parser->in).length);
    parts_add(parser->parts, CHAT_TEXT,
              parser->state == parse_after_call ? trim_space(held) : held);
    parser->searched = 0;
    if (!channels) parser->state = parse_answer;
    parts_add_control(parser->parts, piece);
}

/* Whether the remaining input is an unfinished header or call, which should not be shown as
 * text. */
static bool holds_syntax(const reply_parser *parser) {
    parser_state *state = parser->state;
    return parser->in_call || state == parse_header || state == parse_tool_message;
}

void parser_finish(reply_parser *parser, bool cut) {
    input_add_marker(&parser->in, 0);
    parser_run(parser);
    if (cut && parser->state == parse_thought_call) {
        parts_add(parser->parts, CHAT_REASONING,
                  parser_take(parser, input_rest(&parser->in).length));
    } else if (!cut || !holds_syntax(parser)) {
        parser->in.ended = true;
        parser_run(parser);
    }
    parts_close(parser->parts, cut);
}

void parser_free(reply_parser *parser) {
    input_free(&parser->in);
    buffer_free(&parser->scratch);
    buffer_free(&parser->opener);
    buffer_free(&parser->keys);
    buffer_free(&parser->value);
}
