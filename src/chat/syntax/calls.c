/* The parser's states at the start of a tool call, and inside one that has a tag for each argument.
 * Whatever the syntax, arguments come out as JSON. */
#include "chat/syntax/parser.h"

bool parser_enter_call(reply_parser *parser, parser_state *state) {
    parser->state = state;
    parser->in_call = true;
    return true;
}

void parser_begin_call(reply_parser *parser, slice name) {
    parts_begin_call(parser->parts, name);
    buffer_truncate(&parser->opener, 0);
}

void parser_emit_arguments(reply_parser *parser, buffer *text) {
    parts_add(parser->parts, CHAT_CALL, buffer_view(text));
    parser->parts->failed |= text->failed;
    buffer_free(text);
}

static void emit(reply_parser *parser, const char *text) {
    parts_add(parser->parts, CHAT_CALL, slice_of(text));
}

/* ---- Opening tags. The first spelling of each is right; the rest are models' mistakes ---- */

static bool is_atem(const reply_parser *parser) { return parser->syntax == SYNTAX_CHANNELS; }

static input_match match_function_tag(const reply_parser *parser) {
    static const char *const atem[] = {"~<atem:invoke name=\"*\">", NULL};
    static const char *const xml[] = {"~<function=*>",
                                      "~<function=\"*\">",
                                      "~<function name=\"*\">",
                                      "~<function=*|~<parameter=",
                                      "~<function=*|~</function>",
                                      NULL};
    input_match found = input_starts(&parser->in, is_atem(parser) ? atem : xml);
    if (found.pattern >= 0 && !tool_named(parser->tools, found.name) &&
        tool_named(parser->tools, trim_space(found.name)))
        found.name = trim_space(found.name);
    return found;
}

input_match match_parameter_tag(const reply_parser *parser, const reply_input *in) {
    enum { WITHOUT_BRACKET = 4 };
    static const char *const xml[] = {"~<parameter=*>?",
                                      "~<~parameter~=~*>?",
                                      "~<~parameter~=~\"*\"~>?",
                                      "~<parameter name=\"*\">?",
                                      [WITHOUT_BRACKET] = "~<parameter=*\n",
                                      NULL};
    input_match found = input_starts(in, xml);
    if (found.pattern < 0 || argument_is_declared(parser->parameters, found.name)) return found;
    if (argument_is_declared(parser->parameters, trim_space(found.name)))
        found.name = trim_space(found.name);
    else if (found.pattern == WITHOUT_BRACKET)
        return (input_match){.pattern = MATCH_NONE};
    return found;
}

/* ---- Values ---- */

static parser_state parse_parameter;

static input_match value_end(reply_parser *parser) {
    /* A closing tag counts only if valid syntax follows it, so that a value can contain one. */
    static const char *const atem[] = {"</atem:parameter>|~<atem:parameter name=\"*\">",
                                       "</atem:parameter>|~</atem:invoke>",
                                       "</atem:parameter>|~</atem:function_calls>",
                                       "</atem:parameter>|~" MESSAGE_END,
                                       "</atem:parameter>|~$",
                                       "|" MESSAGE_END,
                                       NULL};
    static const char *const exact[] = {"?</parameter>", NULL};
    if (is_atem(parser)) return input_find(&parser->in, atem);
    return parser->follows_grammar ? input_find(&parser->in, exact) : find_value_end(parser);
}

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
    input_match end = value_end(parser);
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

static bool begin_value(reply_parser *parser, slice key) {
    emit(parser, parser->keys.length ? ", \"" : "\"");
    parts_add(parser->parts, CHAT_CALL, key);
    emit(parser, "\": ");
    size_t start = parser->keys.length;
    buffer_add(&parser->keys, key.data, key.length);
    buffer_add_byte(&parser->keys, 0);
    if (parser->keys.failed) return false;
    parser->kinds = argument_kinds(parser->parameters, parser->keys.data + start);
    parser->quoted = false;
    parser->search = (value_search){0};
    buffer_truncate(&parser->value, 0);
    return parser_enter_call(parser, parse_value);
}

static bool parse_parameter(reply_parser *parser) {
    static const char *const atem[] = {"~<atem:parameter name=\"*\">", NULL};
    static const char *const closing[] = {"~<~/~parameter~>", NULL};
    reply_input *in = &parser->in;
    input_match found = is_atem(parser) ? input_starts(in, atem) : match_parameter_tag(parser, in);
    in->at += found.length;
    if (found.pattern >= 0) return begin_value(parser, found.name);
    if (found.pattern == MATCH_NONE) found = input_starts(in, closing);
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
    if (found.pattern == 0) return parse_json_arguments(parser);
    emit(parser, "{");
    return parser_enter_call(parser, parse_parameter);
}

/* Skips closing tags, whatever their names, up to the one that ends the block. */
static bool leave_function(reply_parser *parser) {
    static const char *const ends[] = {"~" CALL_CLOSE, "~</atem:function_calls>", "~</*>", NULL};
    enum { ANY_CLOSING_TAG = 2 };
    input_match found = input_starts(&parser->in, ends);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    return found.pattern == ANY_CLOSING_TAG || parser_enter_call(parser, parse_after_call);
}

bool parse_function(reply_parser *parser) {
    input_match found = match_function_tag(parser);
    if (found.pattern < 0) return found.pattern == MATCH_NONE && leave_function(parser);
    parser->in.at += found.length;
    parser_begin_call(parser, found.name);
    const json *tool = tool_named(parser->tools, found.name);
    parser->parameters = json_get(tool, "parameters");
    parser->follows_grammar = parser->constrained || tool_is_strict(tool);
    buffer_truncate(&parser->keys, 0);
    return parser_enter_call(parser, parse_function_body);
}

/* Both JSON and XML-style calls are read, whichever the template uses. */
bool parse_call(reply_parser *parser) {
    static const char *const openers[] = {("~" CALL_OPEN), "~[~|{", "~{|{", "~|{", NULL};
    input_match found = match_function_tag(parser);
    if (found.pattern >= 0) return parser_enter_call(parser, parse_function);
    if (found.pattern == MATCH_NONE) found = input_starts(&parser->in, openers);
    if (found.pattern < 0) return found.pattern == MATCH_NONE && parser_reject_call(parser);
    input_take(&parser->in, found.length, &parser->opener);
    return found.pattern == 0 || parser_enter_call(parser, parse_json_call);
}
