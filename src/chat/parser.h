/* Splits a reply into reasoning, text and tool calls as it arrives. The result does not depend on
 * how the text is cut into pieces, and whatever is not understood is text. */
#pragma once

#include "chat/arguments.h"
#include "chat/input.h"
#include "chat/parts.h"

typedef struct reply_parser reply_parser;
/* Uses what input it can. True if the parser has moved on, and its new state should have a try. */
typedef bool parser_state(reply_parser *parser);

/* Set the first four members and zero the rest; then call parser_start. */
struct reply_parser {
    reply_syntax syntax;
    const json *tools; /* NULL: calls are not looked for */
    part_list *parts;
    reply_input in;

    parser_state *state;
    bool reasoning;   /* what the last piece was part of */
    const char *skip; /* if not NULL, the bytes to pass over before the state reads on */
    size_t searched;  /* of input that the state holds back */
    buffer scratch;

    /* The call in progress. */
    bool in_call;
    const json *parameters;
    int argument_count;
    kind_set kinds; /* of the argument */
    buffer value;   /* its text, while its kind is open */
    bool quoted;    /* inside a JSON string */
    bool escaped;
    size_t depth;
};

void parser_start(reply_parser *parser, reply_start start);
/* Reads what has been added to `in`. */
void parser_run(reply_parser *parser);
/* `cut`: the reply reached its limit, so an unfinished call stays unfinished. */
void parser_finish(reply_parser *parser, bool cut);
void parser_free(reply_parser *parser);

/* ---- Between parser.c and calls.c ---- */

/* Uses `length` bytes. The result lasts until the next call. */
slice parser_take(reply_parser *parser, size_t length);
/* The states that follow a call's opening marker, and its end. */
parser_state parse_call, parse_after_call;
