#include "chat/parser.h"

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
    static const char *const none[] = {NULL};
    static const char *const calls[] = {"~" CALL_OPEN "|~<function=*>", "~" CALL_OPEN "|~{",
                                        "~" CALL_OPEN "|~[", NULL};
    parser->reasoning = false;
    return copy_until(parser, CHAT_TEXT, parser->tools ? calls : none) >= 0 &&
           enter(parser, parse_call, NULL);
}

static bool end_reasoning(reply_parser *parser) {
    parts_close(parser->parts, false);
    return enter(parser, parse_answer, "\r\n");
}

/* A call inside the reasoning is only a thought, unless the turn ends there: models do forget to
 * close their reasoning. So it is held until that is known. */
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
    return found == 0 ? end_message(parser) : found > 0 && enter(parser, parse_call, NULL);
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
    static const char *const end[] = {"~$", NULL};
    input_match found = input_starts(&parser->in, end);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    return enter(parser, parser->syntax == SYNTAX_CHANNELS ? parse_tool_message : parse_answer,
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
    parser->parts->failed |= in->text.failed || parser->scratch.failed || parser->value.failed;
}

/* Whether what is left is the start of a header or a call, which means nothing as text. */
static bool holds_syntax(const reply_parser *parser) {
    static const char *const call[] = {"~" CALL_OPEN, NULL};
    parser_state *state = parser->state;
    return parser->in_call || state == parse_header || state == parse_tool_message ||
           (state == parse_answer && input_starts(&parser->in, call).pattern == 0);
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
    buffer_free(&parser->value);
}
