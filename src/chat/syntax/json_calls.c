/* The parser's states inside a tool call that is written as JSON, or whose arguments are. */
#include "chat/syntax/parser.h"

/* Skips the closing brackets of the call and of a list of calls. Models sometimes write too many,
 * or go on with another call in the same block. */
static bool parse_json_end(reply_parser *parser) {
    enum { NEXT_CALL_PATTERNS = 3 };
    static const char *const ends[] = {
        "~,~|{", "~;~|{", "~|{", "~}", "~]", "~,~\"id\"~:~\"*\"", "~,~\"type\"~:~\"*\"", NULL};
    input_match found = input_starts(&parser->in, ends);
    if (found.pattern == MATCH_UNSURE) return false;
    if (found.pattern == MATCH_NONE)
        return parser_enter_call(parser, parser->syntax->tags ? parse_function : parse_after_call);
    if (found.pattern >= NEXT_CALL_PATTERNS) {
        parser->in.at += found.length;
        return true;
    }
    input_take(&parser->in, found.length, &parser->opener);
    return parser_enter_call(parser, parse_json_call);
}

void parser_begin_json(reply_parser *parser) {
    parser->repair =
        (json_repair){.markers = &parser->syntax->markers, .ends = parser->syntax->json_ends};
}

/* In a syntax with no closing marker, the end of the reply stands for one. */
static size_t repair(reply_parser *parser, const reply_input *in, buffer *out) {
    size_t used = json_repair_add(&parser->repair, input_rest(in), in->ended, out);
    if (in->ended && !parser->repair.done && !parser->syntax->tags)
        json_repair_close(&parser->repair, out);
    return used;
}

static bool stream_arguments(reply_parser *parser) {
    reply_input *in = &parser->in;
    buffer text = {0};
    in->at += repair(parser, in, &text);
    parser_emit_arguments(parser, &text);
    if (!parser->repair.done && !in->ended) return false;
    parts_close(parser->parts, false);
    return parser_enter_call(parser, parse_json_end);
}

/* Arguments that were left out, or that were encoded as a string. */
static void write_odd_arguments(buffer *out, slice text) {
    if (!text.length)
        buffer_add_text(out, "{}");
    else if (!argument_recover(out, KIND_BIT(JSON_OBJECT), text))
        buffer_add(out, text.data, text.length);
}

static bool parse_odd_arguments(reply_parser *parser) {
    slice rest = input_rest(&parser->in);
    parser->searched += strcspn(rest.data + parser->searched, parser->syntax->json_ends);
    if (parser->searched == rest.length && !parser->in.ended) return false;
    buffer text = {0};
    write_odd_arguments(&text, trim_space(parser_take(parser, parser->searched)));
    parser->searched = 0;
    parser_emit_arguments(parser, &text);
    parts_close(parser->parts, false);
    return parser_enter_call(parser, parse_json_end);
}

bool parse_json_body(reply_parser *parser) {
    /* Doubled braces come from an example in the template of Qwen2.5. */
    static const char *const braces[] = {"~{|{", "~|{", NULL};
    input_match found = input_starts(&parser->in, braces);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    parser_begin_json(parser);
    return parser_enter_call(parser, found.pattern >= 0 ? stream_arguments : parse_odd_arguments);
}

/* ---- A call in any other layout is parsed only when it is complete ---- */

/* Some models put the arguments beside the name. */
static void write_other_members(buffer *out, const json *call, const json *parameters) {
    buffer_add_byte(out, '{');
    for (json_member m = {0}; json_next(call, &m);) {
        slice key = slice_of(m.key);
        bool is_label = slice_is(key, "type") || slice_is(key, "id");
        if (slice_is(key, "name") || (is_label && !argument_is_declared(parameters, key))) continue;
        if (out->length > 1) buffer_add_byte(out, ',');
        json_write_string(out, key);
        buffer_add_byte(out, ':');
        json_write(out, m.value);
    }
    buffer_add_byte(out, '}');
}

static void emit_whole_call(reply_parser *parser, const json *call, slice name) {
    const char *key = json_has(call, "arguments") ? "arguments" : "parameters";
    const json *arguments = json_get(call, key);
    buffer text = {0};
    if (!json_has(call, key))
        write_other_members(&text, call, json_get(tool_named(parser->tools, name), "parameters"));
    else if (json_kind_of(arguments) == JSON_OBJECT)
        json_write(&text, arguments);
    else
        write_odd_arguments(&text, json_string(arguments));
    parser_begin_call(parser, name);
    parser_emit_arguments(parser, &text);
    parts_close(parser->parts, false);
}

static bool parse_whole_call(reply_parser *parser) {
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    parser->searched += repair(parser, &ahead, &parser->value);
    if (!parser->repair.done && !ahead.ended) return false;
    json *whole = arguments_parse(buffer_view(&parser->value), &parser->parts->failed);
    /* OpenAI's own layout has the call under "function". */
    const json *call = json_has(whole, "name") ? whole : json_get(whole, "function");
    slice name = json_string(json_get(call, "name"));
    if (name.length) {
        emit_whole_call(parser, call, name);
        parser->in.at += parser->searched;
    }
    parser->searched = 0;
    json_free(whole);
    return name.length ? parser_enter_call(parser, parse_json_end) : parser_reject_call(parser);
}

bool parse_json_call(reply_parser *parser) {
    static const char *const heads[] = {JSON_CALL_HEAD("arguments") "|{",
                                        JSON_CALL_HEAD("parameters") "|{",
                                        TYPED_JSON_CALL_HEAD("parameters") "|{", NULL};
    input_match found = input_starts(&parser->in, heads);
    if (found.pattern == MATCH_UNSURE) return false;
    if (found.pattern == MATCH_NONE) {
        parser_begin_json(parser);
        buffer_truncate(&parser->value, 0);
        return parser_enter_call(parser, parse_whole_call);
    }
    parser_begin_call(parser, found.name);
    parser->in.at += found.length;
    return parser_enter_call(parser, parse_json_body);
}
