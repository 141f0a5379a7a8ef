#include "chat/syntax/parser.h"

/* ---- For the states ---- */

slice parser_take(reply_parser *parser, size_t length) {
    buffer_truncate(&parser->scratch, 0);
    input_take(&parser->in, length, &parser->scratch);
    return buffer_view(&parser->scratch);
}

int parser_copy_until(reply_parser *parser, chat_part_kind kind, patterns ends) {
    input_match found = input_find(&parser->in, ends);
    parts_add(parser->parts, kind, parser_take(parser, found.before));
    parser->in.at += found.length;
    return found.pattern;
}

bool parser_enter(reply_parser *parser, parser_state *state) {
    parser->state = state;
    return true;
}

bool parser_enter_call(reply_parser *parser, parser_state *state) {
    parser->in_call = true;
    return parser_enter(parser, state);
}

bool parser_reject_call(reply_parser *parser) {
    parts_add(parser->parts, CHAT_TEXT, buffer_view(&parser->opener));
    buffer_truncate(&parser->opener, 0);
    parser->in_call = false;
    return parser_enter(parser, parser->syntax->layout->after_calls);
}

void parser_begin_call(reply_parser *parser, slice name) {
    parts_begin_call(parser->parts, name);
    buffer_truncate(&parser->opener, 0);
}

slice parser_tool_name(const reply_parser *parser, slice written) {
    bool is_padded =
        !tool_named(parser->tools, written) && tool_named(parser->tools, trim_space(written));
    return is_padded ? trim_space(written) : written;
}

void parser_emit_arguments(reply_parser *parser, buffer *text) {
    parts_add(parser->parts, CHAT_CALL, buffer_view(text));
    parser->parts->failed |= text->failed;
    buffer_free(text);
}

/* ---- The start and the end of a call ---- */

/* What may follow the openers: a tag, a name, or a call as JSON, which may be in a list. */
bool parse_call(reply_parser *parser) {
    static const char *const objects[] = {"~[~|{", "~{|{", "~|{", NULL};
    const reply_syntax *syntax = parser->syntax;
    pattern_list next = {0};
    int tags_end = patterns_add(&next, syntax->tags ? syntax->tags->functions : NULL);
    int openers_end = patterns_add(&next, syntax->openers);
    int heads_end = patterns_add(&next, syntax->heads);
    patterns_add(&next, objects);
    input_match found = input_starts(&parser->in, next.items);
    if (found.pattern < 0) return found.pattern == MATCH_NONE && parser_reject_call(parser);
    if (found.pattern < tags_end) return parser_enter(parser, parse_function);
    input_take(&parser->in, found.length, &parser->opener);
    if (found.pattern < openers_end) return true;
    if (found.pattern >= heads_end) return parser_enter(parser, parse_json_call);
    parser_begin_call(parser, parser_tool_name(parser, found.name));
    return parser_enter(parser, parse_json_body);
}

bool parse_after_call(reply_parser *parser) {
    static const char *const end[] = {"~$", NULL};
    pattern_list leftovers = {0};
    patterns_add(&leftovers, end);
    patterns_add(&leftovers, parser->syntax->closers);
    parser->in_call = false;
    input_match found = input_starts(&parser->in, leftovers.items);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    return found.pattern > 0 || parser_enter(parser, parser->syntax->layout->after_calls);
}

/* ---- For the caller ---- */

static bool can_appear(const reply_parser *parser, char marker, reply_start start) {
    if (parser->syntax->layout->reasoning_header) return true;
    return marker == *THINK_OPEN || marker == *THINK_CLOSE ? start != START_ANSWER
                                                           : parser->tools != NULL;
}

void parser_start(reply_parser *parser, reply_start start, const tokenizer *vocabulary) {
    reply_input *in = &parser->in;
    in->markers = &parser->syntax->markers;
    for (int i = 0; i < MARKER_COUNT; i++) {
        char marker = (char)(FIRST_MARKER + i);
        const char *text = can_appear(parser, marker, start) ? in->markers->texts[i] : NULL;
        parser->tokens[i] = text && vocabulary ? tokenizer_marker(vocabulary, text) : -1;
        if (text && parser->tokens[i] < 0) in->spelled[strlen(in->spelled)] = marker;
    }
    parser->reasoning = start == START_REASONING;
    parser->state = parser->syntax->layout->starts[start];
    parser_run(parser);
}

char parser_marker_of(const reply_parser *parser, bough_token token) {
    for (int i = 0; i < MARKER_COUNT; i++)
        if (parser->tokens[i] == token) return (char)(FIRST_MARKER + i);
    return 0;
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
    if (!parts_await_control(parser->parts, piece) || parser->reasoning || parser->in_call) return;
    const reply_layout *layout = parser->syntax->layout;
    bool after_call = parser->state == parse_after_call;
    if (after_call && layout->after_calls != layout->answer) return;
    /* What was held back in case it began a call comes first. */
    input_add_marker(&parser->in, 0);
    slice held = parser_take(parser, input_rest(&parser->in).length);
    parts_add(parser->parts, CHAT_TEXT, after_call ? trim_space(held) : held);
    parser->searched = 0;
    parser->state = layout->answer;
    parts_add_control(parser->parts, piece);
}

void parser_finish(reply_parser *parser, bool cut) {
    input_add_marker(&parser->in, 0);
    parser_run(parser);
    parser->cut = cut;
    parser->in.ended = !cut || !parser->in_call;
    parser_run(parser);
    parts_close(parser->parts, cut);
}

void parser_free(reply_parser *parser) {
    input_free(&parser->in);
    buffer_free(&parser->scratch);
    buffer_free(&parser->opener);
    buffer_free(&parser->keys);
    buffer_free(&parser->value);
}
