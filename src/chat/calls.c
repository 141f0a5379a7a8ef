/* The parser's states inside a tool call. Whatever the syntax, arguments come out as JSON. */
#include "chat/parser.h"

static bool enter(reply_parser *parser, parser_state *state) {
    parser->state = state;
    parser->in_call = state != parse_after_call;
    return true;
}

static void emit(reply_parser *parser, const char *text) {
    parts_add(parser->parts, CHAT_CALL, slice_of(text));
}

static void emit_buffer(reply_parser *parser, buffer *text) {
    parts_add(parser->parts, CHAT_CALL, buffer_view(text));
    parser->parts->failed |= text->failed;
    buffer_free(text);
}

/* ---- A tag for each argument ---- */

typedef struct {
    const char *function[3];  /* another function; the end of the block */
    const char *parameter[3]; /* a parameter; the end of the function */
    /* A closing tag counts only before what may follow it, so that a value can hold one. */
    const char *value_end[7];
} tag_patterns;

static const tag_patterns XML = {
    {"~<function=*>", "~" CALL_CLOSE},
    {"~<parameter=*>?", "~</function>"},
    {"?</parameter>|~<parameter=*>", "?</parameter>|~</function>", "?</parameter>|~" CALL_CLOSE,
     "?</parameter>|~$", "?|</function>~" CALL_CLOSE},
};

static const tag_patterns ATEM = {
    {"~<atem:invoke name=\"*\">", "~</atem:function_calls>"},
    {"~<atem:parameter name=\"*\">", "~</atem:invoke>"},
    {"</atem:parameter>|~<atem:parameter name=\"*\">", "</atem:parameter>|~</atem:invoke>",
     "</atem:parameter>|~</atem:function_calls>", "</atem:parameter>|~" MESSAGE_END,
     "</atem:parameter>|~$", "|" MESSAGE_END},
};

static const tag_patterns *tags(const reply_parser *parser) {
    return parser->syntax == SYNTAX_CHANNELS ? &ATEM : &XML;
}

static parser_state parse_function, parse_parameter;

/* Sends on what has come of a string, without its closing quote. */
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
    input_match end = input_find(&parser->in, tags(parser)->value_end);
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
    emit_buffer(parser, &last);
    return enter(parser, parse_parameter);
}

static bool parse_parameter(reply_parser *parser) {
    input_match found = input_starts(&parser->in, tags(parser)->parameter);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    if (found.pattern != 0) {
        emit(parser, "}");
        parts_close(parser->parts, false);
        return enter(parser, parse_function);
    }
    buffer key = {0};
    buffer_add(&key, found.name.data, found.name.length);
    parser->kinds = argument_kinds(parser->parameters, buffer_view(&key).data);
    emit(parser, parser->argument_count++ ? ", \"" : "\"");
    emit_buffer(parser, &key);
    emit(parser, "\": ");
    parser->quoted = false;
    buffer_truncate(&parser->value, 0);
    return enter(parser, parse_value);
}

static bool parse_function(reply_parser *parser) {
    input_match found = input_starts(&parser->in, tags(parser)->function);
    if (found.pattern == MATCH_UNSURE) return false;
    parser->in.at += found.length;
    if (found.pattern != 0) return enter(parser, parse_after_call);
    parts_begin_call(parser->parts, found.name);
    parser->parameters = json_get(tool_named(parser->tools, found.name), "parameters");
    parser->argument_count = 0;
    emit(parser, "{");
    return enter(parser, parse_parameter);
}

/* ---- Hermes JSON ---- */

static bool parse_json_end(reply_parser *parser) {
    static const char *const ends[] = {"~}~" CALL_CLOSE, "~" CALL_CLOSE, "~}", NULL};
    input_match found = input_starts(&parser->in, ends);
    parser->in.at += found.length;
    return found.pattern != MATCH_UNSURE && enter(parser, parse_after_call);
}

/* Copies one byte. Models often write a string's newlines raw, so those are escaped. */
static void copy_json_byte(reply_parser *parser, char byte, buffer *out) {
    bool escaped = parser->escaped;
    parser->escaped = parser->quoted && byte == '\\' && !escaped;
    parser->quoted ^= byte == '"' && !escaped;
    if (!parser->quoted && (byte == '{' || byte == '[')) parser->depth++;
    if (!parser->quoted && (byte == '}' || byte == ']')) parser->depth--;
    if (parser->quoted && (uint8_t)byte < ' ') {
        buffer_format(out, "%su%04x", escaped ? "" : "\\", byte);
        parser->in.at++;
    } else {
        input_take(&parser->in, 1, out);
    }
}

static bool parse_json_arguments(reply_parser *parser) {
    buffer text = {0};
    bool over = false;
    while (!over && input_rest(&parser->in).length) {
        char byte = input_rest(&parser->in).data[0];
        over = byte == *CALL_CLOSE && !parser->quoted;
        if (!over) copy_json_byte(parser, byte, &text);
        over |= parser->depth == 0;
    }
    emit_buffer(parser, &text);
    if (!over && !parser->in.ended) return false;
    parts_close(parser->parts, false);
    return enter(parser, parse_json_end);
}

static bool is_call(const json *call) { return json_string(json_get(call, "name")).length > 0; }

static void emit_whole_call(reply_parser *parser, const json *call) {
    const json *arguments = json_get(call, "arguments");
    if (!arguments) arguments = json_get(call, "parameters");
    parts_begin_call(parser->parts, json_string(json_get(call, "name")));
    buffer text = {0};
    if (json_kind_of(arguments) == JSON_OBJECT)
        json_write(&text, arguments);
    else
        buffer_add_text(&text, json_string(arguments).length ? json_string(arguments).data : "{}");
    emit_buffer(parser, &text);
    parts_close(parser->parts, false);
}

/* JSON in any other layout, such as a list of calls, is read once it is whole. */
static bool parse_whole_json(reply_parser *parser) {
    static const char *const ends[] = {CALL_CLOSE, "$", NULL};
    input_match end = input_find_further(&parser->in, ends, &parser->searched);
    if (end.pattern == MATCH_UNSURE) return false;
    slice text = parser_take(parser, end.before);
    json *calls = arguments_parse(text, &parser->parts->failed);
    size_t listed = 0;
    while (is_call(json_at(calls, listed))) listed++;
    if (is_call(calls)) {
        emit_whole_call(parser, calls);
    } else if (listed && listed == json_count(calls)) {
        for (size_t i = 0; i < listed; i++) emit_whole_call(parser, json_at(calls, i));
    } else {
        parts_add(parser->parts, CHAT_TEXT, slice_of(marker_text(*CALL_OPEN)));
        parts_add(parser->parts, CHAT_TEXT, text);
        if (end.length) parts_add(parser->parts, CHAT_TEXT, slice_of(marker_text(*CALL_CLOSE)));
    }
    json_free(calls);
    parser->in.at += end.length;
    return enter(parser, parse_after_call);
}

/* Both kinds of <tool_call> are read, whichever the template teaches. */
bool parse_call(reply_parser *parser) {
    static const char *const bodies[] = {"|~<", "~{~\"name\"~:~\"*\"~,~\"arguments\"~:~|{", NULL};
    input_match found = input_starts(&parser->in, bodies);
    parser->in_call = true;
    if (found.pattern == MATCH_UNSURE) return false;
    if (found.pattern != 1)
        return enter(parser, found.pattern == 0 ? parse_function : parse_whole_json);
    parts_begin_call(parser->parts, found.name);
    parser->in.at += found.length;
    parser->quoted = parser->escaped = false;
    parser->depth = 0;
    return enter(parser, parse_json_arguments);
}
