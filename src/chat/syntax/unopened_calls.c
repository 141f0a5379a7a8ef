/* Parses calls that have no opener. Prose must never become a call, so the text is held back until
 * it is known to be complete calls of offered tools, followed by one of the syntax's ends. An
 * example in a code block fails that last test. */
#include "chat/syntax/parser.h"

#define ALONE_OR_LISTED(head) "~|" head "{", "~[~|" head "{"

const unopened_calls BARE_CALLS = {
    .starts = PATTERNS(ALONE_OR_LISTED(JSON_CALL_HEAD("arguments")),
                       ALONE_OR_LISTED(JSON_CALL_HEAD("parameters")),
                       ALONE_OR_LISTED(TYPED_JSON_CALL_HEAD("parameters"))),
    .ends = PATTERNS("~$", "~]~$"),
    .separators = PATTERNS("~,", "~;", "~"),
    .are_usual = true,
};

static bool reject(reply_parser *parser) {
    parts_add(parser->parts, CHAT_TEXT, parser_take(parser, parser->prose_length));
    parser->searched = 0;
    return parser_reject_call(parser);
}

static bool check_after_block(reply_parser *parser) {
    pattern_list next = {0};
    int ends = patterns_add(&next, parser->syntax->unopened->ends);
    patterns_add(&next, parser->syntax->unopened->separators);
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    input_match found = input_starts(&ahead, next.items);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->searched += found.length;
    if (found.pattern >= ends) return parser_enter(parser, parse_unopened_call);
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
    return found.pattern == 0 ? parser_enter(parser, check_after_block) : reject(parser);
}

static bool check_json(reply_parser *parser) {
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    buffer_truncate(&parser->scratch, 0);
    parser->searched +=
        json_repair_add(&parser->repair, input_rest(&ahead), ahead.ended, &parser->scratch);
    if (parser->repair.done) return parser_enter(parser, check_after_block);
    return ahead.ended && reject(parser);
}

bool parse_unopened_call(reply_parser *parser) {
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    input_match found = input_starts(&ahead, parser->syntax->unopened->starts);
    if (found.pattern == MATCH_UNSURE) return false;
    if (found.pattern == MATCH_NONE) return reject(parser);
    parser->searched += found.length;
    parser->prose_length = parser->searched + 1;
    /* A strict tool is refused, because no grammar has checked this text against its schema. */
    const json *tool = tool_named(parser->tools, found.name);
    if (!tool || tool_is_strict(tool)) return reject(parser);
    if (input_rest(&ahead).data[found.length] == '{') {
        parser_begin_json(parser);
        return parser_enter(parser, check_json);
    }
    parser->searched++;
    return parser_enter(parser, check_tags);
}
