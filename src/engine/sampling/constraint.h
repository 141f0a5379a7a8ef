/* What a request's grammar and thinking budget allow next. It follows the reply's own tokens, and
 * a draft is only ever compared with those, so drafting cannot change what it says. */
#pragma once

#include "text/grammar/matcher.h"

enum { MAX_REASONING_MARK = 64 };

typedef enum {
    CONSTRAINT_ANSWERING,
    CONSTRAINT_OPENING, /* at the start, where either the reasoning or the answer may come */
    CONSTRAINT_REASONING,
} constraint_phase;

/* A run of tokens, and how many of them the reply ends with. */
typedef struct {
    bough_token tokens[MAX_REASONING_MARK];
    size_t count, matched;
} reasoning_mark;

/* All zeros allows anything. */
typedef struct {
    const lexicon *words;
    matcher *answer;  /* NULL without a grammar */
    bool answer_fits; /* while OPENING: the reply so far could be the answer's start */
    constraint_phase phase;
    reasoning_mark open, close;
    int budget, spent;
} token_constraint;

/* The options have been checked. `words` may be NULL without a grammar. Close it after a failure
 * too. Nothing else allocates. */
bool constraint_open(token_constraint *self, const bough_request_options *options,
                     const lexicon *words, bough_error *error);
void constraint_close(token_constraint *self);

/* The token that must come next, or -1. Unless there is one, the next two apply. */
bough_token constraint_forced(const token_constraint *self);
bool constraint_allows(token_constraint *self, bough_token token);
/* With a grammar only: allowed[tokenizer_size] becomes 0 or 1. */
void constraint_mask(token_constraint *self, uint8_t *allowed);
bool constraint_mask_is_quick(const token_constraint *self);

/* Moves past an allowed token. Returns whether the reply has to end with it. */
bool constraint_accept(token_constraint *self, bough_token token);
/* See matcher_work and matcher_check. */
long constraint_work(const token_constraint *self);
bool constraint_check(const token_constraint *self, bough_error *error);
