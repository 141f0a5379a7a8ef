/* Parses calls whose opening <tool_call> is missing. Prose must never become a call, so the text is
 * held back until it is known to be complete calls of offered tools, then </tool_call>, and then
 * nothing but the end of the reply or another call. An example in a code block fails that last
 * test. */
#include "chat/syntax/parser.h"

static bool reject(reply_parser *parser) {
    parts_add(parser->parts, CHAT_TEXT, parser_take(parser, parser->prose_length));
    parser->searched = 0;
    return parser_reject_call(parser);
}

static bool enter(reply_parser *parser, parser_state *state) {
    parser->state = state;
    return true;
}

static bool check_after_block(reply_parser *parser) {
    enum { ACCEPTING_PATTERNS = 2 };
    static const char *const next[] = {
        "~" CALL_CLOSE "~$", "~" CALL_CLOSE "~" CALL_OPEN, "~" CALL_CLOSE, "~,", "~", NULL};
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    input_match found = input_starts(&ahead, next);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->searched += found.length;
    if (found.pattern >= ACCEPTING_PATTERNS) return enter(parser, parse_unopened_call);
    parser->searched = 0;
    parser->unopened_are_calls = true;
    return parser_enter_call(parser, parse_call);
}

static bool check_tags(reply_parser *parser) {
    static const char *const ends[] = {"</function>", "<function=", CALL_OPEN, CALL_CLOSE, NULL};
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    input_match found = input_find(&ahead, ends);
    parser->searched += found.before + found.length;
    if (found.pattern == MATCH_UNSURE) return false;
    return found.pattern == 0 ? enter(parser, check_after_block) : reject(parser);
}

static bool check_json(reply_parser *parser) {
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    buffer_truncate(&parser->scratch, 0);
    parser->searched +=
        json_repair_add(&parser->repair, input_rest(&ahead), ahead.ended, &parser->scratch);
    if (parser->repair.done) return enter(parser, check_after_block);
    return ahead.ended && reject(parser);
}

bool parse_unopened_call(reply_parser *parser) {
    static const char *const starts[] = {UNOPENED_CALL_STARTS, NULL};
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    input_match found = input_starts(&ahead, starts);
    if (found.pattern == MATCH_UNSURE) return false;
    if (found.pattern == MATCH_NONE) return reject(parser);
    parser->searched += found.length;
    parser->prose_length = parser->searched + 1;
    /* A strict tool is refused, because no grammar has checked this text against its schema. */
    const json *tool = tool_named(parser->tools, found.name);
    if (!tool || tool_is_strict(tool)) return reject(parser);
    if (input_rest(&ahead).data[found.length] == '{') {
        parser->repair = (json_repair){0};
        return enter(parser, check_json);
    }
    parser->searched++;
    return enter(parser, check_tags);
}
