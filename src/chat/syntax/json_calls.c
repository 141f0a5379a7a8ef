/* The parser's states inside a tool call that is written as JSON, in the Hermes format. */
#include "chat/syntax/parser.h"

/* Skips the closing brackets of the call and of a list of calls. Models sometimes write too many,
 * or go on with another call in the same block. */
static bool parse_json_end(reply_parser *parser) {
    enum { NEXT_CALL_PATTERNS = 2 };
    static const char *const ends[] = {
        "~,~|{", "~|{", "~}", "~]", "~,~\"id\"~:~\"*\"", "~,~\"type\"~:~\"*\"", NULL};
    input_match found = input_starts(&parser->in, ends);
    if (found.pattern == MATCH_UNSURE) return false;
    if (found.pattern == MATCH_NONE) return parser_enter_call(parser, parse_function);
    if (found.pattern >= NEXT_CALL_PATTERNS) {
        parser->in.at += found.length;
        return true;
    }
    input_take(&parser->in, found.length, &parser->opener);
    return parser_enter_call(parser, parse_json_call);
}

static bool stream_arguments(reply_parser *parser) {
    reply_input *in = &parser->in;
    buffer text = {0};
    in->at += json_repair_add(&parser->repair, input_rest(in), in->ended, &text);
    parser_emit_arguments(parser, &text);
    if (!parser->repair.done && !in->ended) return false;
    parts_close(parser->parts, false);
    return parser_enter_call(parser, parse_json_end);
}

bool parse_json_arguments(reply_parser *parser) {
    parser->repair = (json_repair){0};
    return parser_enter_call(parser, stream_arguments);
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
    slice encoded = json_string(arguments);
    buffer text = {0};
    if (!json_has(call, key))
        write_other_members(&text, call, json_get(tool_named(parser->tools, name), "parameters"));
    else if (json_kind_of(arguments) == JSON_OBJECT)
        json_write(&text, arguments);
    else if (!encoded.length)
        buffer_add_text(&text, "{}");
    else if (!argument_recover(&text, KIND_BIT(JSON_OBJECT), encoded))
        buffer_add(&text, encoded.data, encoded.length);
    parser_begin_call(parser, name);
    parser_emit_arguments(parser, &text);
    parts_close(parser->parts, false);
}

static bool parse_whole_call(reply_parser *parser) {
    reply_input ahead = input_ahead(&parser->in, parser->searched);
    parser->searched +=
        json_repair_add(&parser->repair, input_rest(&ahead), ahead.ended, &parser->value);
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
    /* Doubled braces come from an example in the template of Qwen2.5. */
    static const char *const heads[] = {JSON_CALL_HEAD "{|{", JSON_CALL_HEAD "|{",
                                        "{~\"name\"~:~\"*\"~,~\"parameters\"~:~|{", NULL};
    input_match found = input_starts(&parser->in, heads);
    if (found.pattern == MATCH_UNSURE) return false;
    if (found.pattern == MATCH_NONE) {
        parser->repair = (json_repair){0};
        buffer_truncate(&parser->value, 0);
        return parser_enter_call(parser, parse_whole_call);
    }
    parser_begin_call(parser, found.name);
    parser->in.at += found.length;
    return parse_json_arguments(parser);
}
