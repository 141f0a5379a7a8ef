/* A template's source as tokens, with trim_blocks and lstrip_blocks applied. */
#pragma once

#include "text/jinja/value.h"

typedef enum {
    TOKEN_END,
    TOKEN_TEXT,
    TOKEN_PRINT_OPEN,
    TOKEN_PRINT_CLOSE,
    TOKEN_BLOCK_OPEN,
    TOKEN_BLOCK_CLOSE,
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_LITERAL,
} token_kind;

typedef struct {
    token_kind kind;
    int line;
    value content; /* a literal's value; for any other token, its text */
} token;

/* Start from {run, source}. The source's line ends are LF. */
typedef struct {
    jinja_run *run;
    const string *source;
    size_t at;
    token_kind closer; /* of the tag that `at` is in; TOKEN_END outside tags */
    int brackets;      /* that are open in this tag */
    size_t counted;    /* line ends before this offset are in `lines` */
    int lines;
} lexer;

token jinja_next_token(lexer *in);
