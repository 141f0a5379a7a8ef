/* The streaming reasoning and tool-call parser: splits a reply into reasoning, text and tool calls
 * as it arrives. The result does not depend on how the text is cut into pieces, and whatever is not
 * understood is text. */
#pragma once

#include "chat/syntax/arguments.h"
#include "chat/syntax/input.h"
#include "chat/syntax/json_repair.h"
#include "chat/syntax/parts.h"

/* The state of the search for the end of a value (see value_end.c). Offsets count from the start of
 * the unconsumed input. */
typedef struct {
    size_t scanned;
    bool has_text; /* some of the value has been consumed */
    bool has_fallback;
    size_t fallback;        /* the first place that could be the end */
    bool fallback_leads_on; /* a parameter that the call still lacks follows the fallback */
    /* The fallback seems to be part of the value, so a later one replaces it. */
    bool fallback_is_quoted;
    /* What the value itself holds: tags that it has opened and not closed, and any <function=. */
    size_t open_tags, open_calls;
    bool quotes_function;
} value_search;

typedef struct reply_parser reply_parser;
/* A state consumes what input it can. It returns true if the parser has moved on, and its new state
 * should run. */
typedef bool parser_state(reply_parser *parser);

/* Set the first four members and zero the rest; then call parser_start. */
struct reply_parser {
    reply_syntax syntax;
    const json *tools; /* NULL: calls are not looked for */
    part_list *parts;
    reply_input in;
    bool constrained; /* optional: a grammar forces a call, or limits the tools that are called */

    parser_state *state;
    bool reasoning;   /* the last piece was part of the reasoning */
    const char *skip; /* if not NULL, the bytes to skip before the state reads on */
    size_t searched;  /* bytes of input that the state has searched but holds back */
    buffer scratch;

    /* Input that may turn out to be a call. */
    buffer opener;       /* the input that led up to it, which becomes text if it is not a call */
    size_t prose_length; /* without <tool_call>: the held bytes that are text if it is not a call */
    bool unopened_are_calls; /* the calls before the next <tool_call> have passed the checks */

    /* The call in progress. */
    bool in_call;
    const json *parameters;
    /* A grammar constrained the call, so whatever looks like a mistake is part of a value. */
    bool follows_grammar;
    buffer keys;    /* of its arguments so far, each with a NUL after it */
    kind_set kinds; /* the kinds that the current argument may have */
    buffer value;   /* its text, while its kind is undecided */
    bool quoted;    /* its opening quote has been sent */
    value_search search;
    json_repair repair;
};

void parser_start(reply_parser *parser, reply_start start);
/* Reads what has been added to `in`. */
void parser_run(reply_parser *parser);
/* A control token that is not a marker is dropped, but in the answer a stop string can match it. */
void parser_add_control(reply_parser *parser, slice piece);
/* `cut` means that the reply reached its token limit, so an unfinished call stays unfinished. */
void parser_finish(reply_parser *parser, bool cut);
void parser_free(reply_parser *parser);

/* ---- Shared by the files that hold the parser's states ---- */

/* Patterns, as in input.h: a JSON call up to its arguments, and a call with no <tool_call>. */
#define JSON_CALL_HEAD "{~\"name\"~:~\"*\"~,~\"arguments\"~:~"
#define UNOPENED_CALL_STARTS                                                                       \
    "~|<function=*>~<parameter=", "~|<function=*>~</function>", "~|" JSON_CALL_HEAD "{"

/* Consumes `length` bytes and returns them. The result lasts until the next call. */
slice parser_take(reply_parser *parser, size_t length);
/* Moves to a state inside a call. Returns true, as the next one does. */
bool parser_enter_call(reply_parser *parser, parser_state *state);
/* Gives up on what looked like a call: its opener becomes text, and the answer continues. */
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
/* Finds the end of an XML-style value. The bytes `before` the match belong to the value, and the
 * caller must consume them. */
input_match find_value_end(reply_parser *parser);
