/* Splits a reply into reasoning, text and tool calls as it arrives. The result does not depend on
 * how the text is cut into pieces, and whatever is not understood is text. */
#pragma once

#include "chat/syntax/arguments.h"
#include "chat/syntax/input.h"
#include "chat/syntax/json_repair.h"
#include "chat/syntax/parts.h"

/* How far the search for the end of a value has come. Offsets count from the unused input. */
typedef struct {
    size_t scanned;
    bool has_text; /* some of the value has been used */
    bool has_fallback;
    size_t fallback;         /* the first place that could be the end */
    bool fallback_leads_on;  /* to a parameter that the call awaits */
    bool fallback_is_quoted; /* it seems to be part of the value, so a later one replaces it */
    /* What the value itself holds: tags that it has opened and not closed, and any <function=. */
    size_t open_tags, open_calls;
    bool quotes_function;
} value_search;

typedef struct reply_parser reply_parser;
/* Uses what input it can. True if the parser has moved on, and its new state should have a try. */
typedef bool parser_state(reply_parser *parser);

/* Set the first four members and zero the rest; then call parser_start. */
struct reply_parser {
    reply_syntax syntax;
    const json *tools; /* NULL: calls are not looked for */
    part_list *parts;
    reply_input in;
    bool constrained; /* optional: a grammar forces a call, or limits the tools that are called */

    parser_state *state;
    bool reasoning;   /* what the last piece was part of */
    const char *skip; /* if not NULL, the bytes to pass over before the state reads on */
    size_t searched;  /* of input that the state holds back */
    buffer scratch;

    /* What may be a call. */
    buffer opener;       /* the input that led up to it, which is text if it is no call */
    size_t prose_length; /* with no <tool_call>: the held bytes that are text if it is no call */
    bool unopened_are_calls; /* all up to the next <tool_call> have been checked */

    /* The call in progress. */
    bool in_call;
    const json *parameters;
    bool follows_grammar; /* so it has no slips, and whatever looks like one is part of a value */
    buffer keys;          /* of its arguments so far, each with a NUL after it */
    kind_set kinds;       /* of the argument */
    buffer value;         /* its text, while its kind is open */
    bool quoted;          /* its opening quote has been sent */
    value_search search;
    json_repair repair;
};

void parser_start(reply_parser *parser, reply_start start);
/* Reads what has been added to `in`. */
void parser_run(reply_parser *parser);
/* A control token that is no marker is left out, but in the answer a stop string can match it. */
void parser_add_control(reply_parser *parser, slice piece);
/* `cut`: the reply reached its limit, so an unfinished call stays unfinished. */
void parser_finish(reply_parser *parser, bool cut);
void parser_free(reply_parser *parser);

/* ---- Between the files that hold the parser's states ---- */

/* Patterns, as in input.h: a JSON call up to its arguments, and a call with no <tool_call>. */
#define JSON_CALL_HEAD "{~\"name\"~:~\"*\"~,~\"arguments\"~:~"
#define UNOPENED_CALL_STARTS                                                                       \
    "~|<function=*>~<parameter=", "~|<function=*>~</function>", "~|" JSON_CALL_HEAD "{"

/* Uses `length` bytes. The result lasts until the next call. */
slice parser_take(reply_parser *parser, size_t length);
/* Moves to a state inside a call. Returns true, as the next one does. */
bool parser_enter_call(reply_parser *parser, parser_state *state);
/* What looked like a call is none: the opener becomes text, and the answer goes on. */
bool parser_reject_call(reply_parser *parser);
void parser_begin_call(reply_parser *parser, slice name);
/* Adds the text to the call's arguments, and frees it. */
void parser_emit_arguments(reply_parser *parser, buffer *text);

parser_state parse_call;           /* after <tool_call> */
parser_state parse_function;       /* at a function's tag, or at the end of the call's block */
parser_state parse_json_call;      /* at the brace that opens a call */
parser_state parse_json_arguments; /* at the brace that opens its arguments */
parser_state parse_unopened_call;  /* at one of UNOPENED_CALL_STARTS */
parser_state parse_after_call;

/* The opening tag of an XML-style parameter at the start of `in`, however it is spelled. */
input_match match_parameter_tag(const reply_parser *parser, const reply_input *in);
/* The bytes `before` the match belong to the XML-style value, and the caller must use them. */
input_match find_value_end(reply_parser *parser);
