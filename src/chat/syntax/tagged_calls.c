/* The parser's states inside a tool call that has a tag for each argument. Whatever the tags,
 * arguments come out as JSON. */
#include "chat/syntax/parser.h"

static void emit(reply_parser *parser, const char *text) {
    parts_add(parser->parts, CHAT_CALL, slice_of(text));
}

/* ---- Values ---- */

static parser_state parse_parameter;

/* Streams the part of a string that has arrived, without its closing quote. */
static void emit_string(reply_parser *parser) {
    buffer text = {0};
    json_write_string(&text, buffer_view(&parser->value));
    if (!text.failed)
        parts_add(parser->parts, CHAT_CALL,
                  (slice){text.data + parser->quoted, text.length - 1 - parser->quoted});
    parser->parts->failed |= text.failed;
    parser->quoted = true;
    buffer_truncate(&parser->value, 0);
    buffer_free(&text);
}

static bool parse_value(reply_parser *parser) {
    input_match end = parser->syntax->tags->find_value_end(parser);
    input_take(&parser->in, end.before, &parser->value);
    if (parser->quoted || argument_is_string(parser->kinds, buffer_view(&parser->value)))
        emit_string(parser);
    if (end.pattern == MATCH_UNSURE) return false;
    parser->in.at += end.length;
    buffer last = {0};
    if (parser->quoted)
        buffer_add_byte(&last, '"');
    else
        argument_write(&last, parser->kinds, buffer_view(&parser->value));
    parser_emit_arguments(parser, &last);
    return parser_enter_call(parser, parse_parameter);
}

/* ---- Functions ---- */

/* `stated` is the type that the tag gives, which counts if the schema allows it. */
static bool begin_value(reply_parser *parser, slice key, kind_set stated) {
    emit(parser, parser->keys.length ? ", \"" : "\"");
    parts_add(parser->parts, CHAT_CALL, key);
    emit(parser, "\": ");
    size_t start = parser->keys.length;
    buffer_add(&parser->keys, key.data, key.length);
    buffer_add_byte(&parser->keys, 0);
    if (parser->keys.failed) return false;
    parser->kinds = argument_kinds(parser->parameters, parser->keys.data + start);
    if (parser->kinds & stated) parser->kinds &= stated;
    parser->quoted = false;
    parser->search = (value_search){0};
    buffer_truncate(&parser->value, 0);
    return parser_enter_call(parser, parse_value);
}

static bool parse_parameter(reply_parser *parser) {
    const call_tags *tags = parser->syntax->tags;
    reply_input *in = &parser->in;
    kind_set stated;
    input_match found = tags->match_parameter(parser, &stated);
    in->at += found.length;
    if (found.pattern >= 0) return begin_value(parser, found.name, stated);
    if (found.pattern == MATCH_NONE) found = input_starts(in, tags->value_closers);
    if (found.pattern == MATCH_UNSURE) return false;
    in->at += found.length;
    if (found.pattern >= 0) return true;
    emit(parser, "}");
    parts_close(parser->parts, false);
    return parser_enter_call(parser, parse_function);
}

/* In place of its parameters, a function may hold one JSON object. */
static bool parse_function_body(reply_parser *parser) {
    static const char *const object[] = {"~|{", NULL};
    input_match found = input_starts(&parser->in, object);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    if (found.pattern == 0) return parse_json_body(parser);
    emit(parser, "{");
    return parser_enter_call(parser, parse_parameter);
}

/* Skips closing tags, whatever their names, up to the one that ends the block. */
static bool leave_function(reply_parser *parser) {
    pattern_list closers = {0};
    int block_closers = patterns_add(&closers, parser->syntax->tags->block_closers);
    patterns_add(&closers, parser->syntax->tags->function_closers);
    input_match found = input_starts(&parser->in, closers.items);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    return found.pattern >= block_closers || parser_enter_call(parser, parse_after_call);
}

bool parse_function(reply_parser *parser) {
    input_match found = input_starts(&parser->in, parser->syntax->tags->functions);
    if (found.pattern < 0) return found.pattern == MATCH_NONE && leave_function(parser);
    parser->in.at += found.length;
    found.name = parser_tool_name(parser, found.name);
    parser_begin_call(parser, found.name);
    const json *tool = tool_named(parser->tools, found.name);
    parser->parameters = json_get(tool, "parameters");
    parser->follows_grammar = parser->constrained || tool_is_strict(tool);
    buffer_truncate(&parser->keys, 0);
    return parser_enter_call(parser, parse_function_body);
}
