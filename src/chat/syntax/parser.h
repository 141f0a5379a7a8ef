/* The streaming reasoning and tool-call parser: splits a reply into reasoning, text and tool calls
 * as it arrives. The result does not depend on how the text is cut into pieces, and whatever is not
 * understood is text. */
#pragma once

#include "chat/syntax/json_repair.h"
#include "chat/syntax/parts.h"
#include "chat/syntax/syntax.h"
#include "text/tokenizer/tokenizer.h"

/* The state of the search for the end of a value (see xml_value_end.c). Offsets count from the
 * start of the unconsumed input. */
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

/* Set the first five members and zero the rest; then call parser_start. */
struct reply_parser {
    const reply_syntax *syntax;
    const json *tools; /* NULL: calls are not looked for */
    part_list *parts;
    bool constrained; /* a grammar forces a call, or limits the tools that are called */
    /* One of the syntax's answer_openers has been dropped, or may be in the prompt. */
    bool answer_is_tagged;

    reply_input in;
    bough_token tokens[MARKER_COUNT]; /* -1 for markers that are spelled, or not looked for */
    bool cut;                         /* the reply has ended at its token limit */
    parser_state *state;
    bool reasoning;   /* the last piece was part of the reasoning */
    const char *skip; /* if not NULL, the bytes to skip before the state reads on */
    size_t searched;  /* bytes of input that the state has searched but holds back */
    buffer scratch;

    /* Input that may turn out to be a call. */
    buffer opener;       /* the input that led up to it, which becomes text if it is not a call */
    size_t prose_length; /* without an opener: the held bytes that are text if it is not a call */
    bool unopened_are_calls; /* the calls before the next opener have passed the checks */

    /* The call in progress. */
    bool in_call; /* the input is syntax, which must not become text if the reply is cut off */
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

/* If a marker has a token, the same characters in ordinary tokens are just text: a model may quote
 * them from a file. Without a vocabulary, every marker is spelled. */
void parser_start(reply_parser *parser, reply_start start, const tokenizer *vocabulary);
/* The marker to add to `in` for this token, or 0. */
char parser_marker_of(const reply_parser *parser, bough_token token);
/* Reads what has been added to `in`. */
void parser_run(reply_parser *parser);
/* A control token that is not a marker is dropped, but in the answer a stop string can match it. */
void parser_add_control(reply_parser *parser, slice piece);
/* `cut` means that the reply reached its token limit, so an unfinished call stays unfinished. */
void parser_finish(reply_parser *parser, bool cut);
void parser_free(reply_parser *parser);

/* ---- Shared by the files that hold the parser's states ---- */

/* Patterns for a JSON call up to its arguments, which stand under this key. */
#define JSON_NAME_AND(key) "\"name\"~:~\"*\"~,~\"" key "\"~:~"
#define JSON_CALL_HEAD(key) "{~" JSON_NAME_AND(key)
#define TYPED_JSON_CALL_HEAD(key) "{~\"type\"~:~\"function\"~,~" JSON_NAME_AND(key)

/* Consumes `length` bytes and returns them. The result lasts until the next call. */
slice parser_take(reply_parser *parser, size_t length);
/* Adds the text before the first match to a part, passes over the match and returns its pattern. */
int parser_copy_until(reply_parser *parser, chat_part_kind kind, patterns ends);
/* These move to a state, the second to one inside a call. They return true, as the third does. */
bool parser_enter(reply_parser *parser, parser_state *state);
bool parser_enter_call(reply_parser *parser, parser_state *state);
/* Gives up on what looked like a call: its opener becomes text, and the answer continues. */
bool parser_reject_call(reply_parser *parser);
void parser_begin_call(reply_parser *parser, slice name);
/* Drops the spaces around a name, if that makes it the name of a tool. */
slice parser_tool_name(const reply_parser *parser, slice written);
/* Adds the text to the call's arguments, and frees it. */
void parser_emit_arguments(reply_parser *parser, buffer *text);
/* Prepares `repair` for a value in the input. */
void parser_begin_json(reply_parser *parser);

parser_state parse_call;          /* at or after an opener */
parser_state parse_function;      /* at a function's tag, or at the end of the call's block */
parser_state parse_json_call;     /* at the brace that opens a call */
parser_state parse_json_body;     /* after a call's name, where its JSON arguments should start */
parser_state parse_unopened_call; /* at one of the starts of the syntax's unopened calls */
parser_state parse_after_call;
