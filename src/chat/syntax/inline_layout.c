/* The usual layout of a reply: reasoning between two markers, and then text with calls in it. The
 * parser leaves out the white space that templates put around the markers. */
#include "chat/syntax/parser.h"
#include "chat/syntax/spelling.h"

/* ---- The answer ---- */

static bool starts_line(const reply_parser *parser) {
    const char *rest = input_rest(&parser->in).data;
    return memchr(rest, '\n', strspn(rest, WHITE_SPACE));
}

static bool parse_answer(reply_parser *parser) {
    const unopened_calls *unopened = parser->constrained ? NULL : parser->syntax->unopened;
    pattern_list watched = {0};
    int closers =
        patterns_add(&watched, parser->answer_is_tagged ? parser->syntax->answer_closers : NULL);
    if (parser->tools) patterns_add(&watched, parser->syntax->openers);
    int openers = watched.count;
    if (parser->tools && unopened) patterns_add(&watched, unopened->starts);
    parser->reasoning = false;
    input_match found = input_find(&parser->in, watched.items);
    parts_add(parser->parts, CHAT_TEXT, parser_take(parser, found.before));
    if (found.pattern < 0) return false;
    if (found.pattern < closers) {
        parser->in.at += found.length;
        return true;
    }
    bool is_opened = !unopened || found.pattern < openers;
    if (is_opened) parser->unopened_are_calls = false;
    if (is_opened || parser->unopened_are_calls) return parser_enter_call(parser, parse_call);
    if (!unopened->are_usual || starts_line(parser))
        return parser_enter(parser, parse_unopened_call);
    parts_add(parser->parts, CHAT_TEXT, parser_take(parser, found.length + 1));
    return true;
}

/* Any grammar has checked a call here, because the syntax's `call_regex` matches it. */
static bool parse_answer_start(reply_parser *parser) {
    const unopened_calls *unopened = parser->syntax->unopened;
    parser->reasoning = false;
    if (parser->tools && unopened && unopened->are_usual) {
        input_match found = input_starts(&parser->in, unopened->starts);
        if (found.pattern == MATCH_UNSURE) return false;
        if (found.pattern >= 0 && tool_named(parser->tools, found.name))
            return parser_enter_call(parser, parse_call);
    }
    return parser_enter(parser, parse_answer);
}

/* ---- The reasoning ---- */

static const char *const REASONING_END[] = {"~" THINK_CLOSE, NULL};

static bool parse_answer_tag(reply_parser *parser) {
    input_match found = input_starts(&parser->in, parser->syntax->answer_openers);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    parser->answer_is_tagged = found.pattern >= 0;
    return parser_enter(parser, parse_answer_start);
}

static bool end_reasoning(reply_parser *parser) {
    parts_close(parser->parts, false);
    parser->skip = "\r\n";
    parser->reasoning = false;
    return parser_enter(parser, parse_answer_tag);
}

/* A call inside the reasoning is just part of the reasoning, unless the turn ends there, since
 * models sometimes forget to close their reasoning. So it is held back until that is known. */
static bool parse_thought_call(reply_parser *parser) {
    bool is_closed = input_find_further(&parser->in, REASONING_END, &parser->searched).pattern >= 0;
    if (!is_closed && !parser->in.ended) return false;
    if (is_closed || parser->cut) parser_copy_until(parser, CHAT_REASONING, REASONING_END);
    return (is_closed || !parser->cut) && end_reasoning(parser);
}

static bool parse_reasoning(reply_parser *parser) {
    pattern_list watched = {0};
    patterns_add(&watched, REASONING_END);
    if (parser->tools) patterns_add(&watched, parser->syntax->openers);
    input_match found = input_find(&parser->in, watched.items);
    parts_add(parser->parts, CHAT_REASONING, parser_take(parser, found.before));
    if (found.pattern != 0) return found.pattern > 0 && parser_enter(parser, parse_thought_call);
    parser->in.at += found.length;
    return end_reasoning(parser);
}

static bool begin_reasoning(reply_parser *parser) {
    parser->reasoning = true;
    parser->skip = WHITE_SPACE;
    return parser_enter(parser, parse_reasoning);
}

static bool parse_opening(reply_parser *parser) {
    static const char *const think[] = {"~" THINK_OPEN, NULL};
    input_match found = input_starts(&parser->in, think);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    return parser_enter(parser, found.pattern == 0 ? begin_reasoning : parse_answer_start);
}

/* ---- Prompts and grammars ---- */

static const char *skip_reasoning(const reply_syntax *syntax, reply_start start, bool has_tools) {
    (void)has_tools;
    return start == START_REASONING ? syntax->after_reasoning : NULL;
}

static grammar_block constrain(const reply_rules *rules) {
    grammar *out = rules->out;
    if (!rules->must_call && !rules->wants_json)
        return GRAMMAR_SEQUENCE(out, grammar_text_matching(out, rules->syntax->call_regex, false),
                                GRAMMAR_CHOICE(out, GRAMMAR_EMPTY, rules->calls));
    return GRAMMAR_SEQUENCE(
        out, spelling_rule(rules, rules->may_think ? "(|\n|\n\n)" : "", NULL),
        rules->must_call ? rules->calls : GRAMMAR_CHOICE(out, rules->json_answer, rules->calls));
}

const reply_layout INLINE_LAYOUT = {
    .starts = {[START_ANSWER] = parse_answer_start,
               [START_REASONING] = begin_reasoning,
               [START_UNDECIDED] = parse_opening},
    .answer = parse_answer,
    .after_calls = parse_answer,
    .constrain = constrain,
    .skip_reasoning = skip_reasoning,
};
