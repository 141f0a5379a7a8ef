/* Decides which tokens a request's grammar and thinking budget allow next. It only ever sees the
 * reply's sampled tokens, never drafts, so speculative decoding cannot change its decisions. */
#pragma once

#include "text/grammar/matcher.h"

enum { MAX_REASONING_MARK = 64 };

typedef enum {
    CONSTRAINT_ANSWERING,
    CONSTRAINT_OPENING, /* at the start, where either the reasoning or the answer may come */
    CONSTRAINT_REASONING,
} constraint_phase;

/* A marker of one or more tokens, and how many of its first tokens the reply ends with. */
typedef struct {
    bough_token tokens[MAX_REASONING_MARK];
    size_t count, matched;
} reasoning_mark;

/* A zeroed constraint allows every token. */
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

/* Returns the token that must come next, or -1. The next two functions apply only in the second
 * case. */
bough_token constraint_forced(const token_constraint *self);
bool constraint_allows(token_constraint *self, bough_token token);
/* With a grammar only: allowed[tokenizer_size] becomes 0 or 1. */
void constraint_mask(token_constraint *self, uint8_t *allowed);
bool constraint_mask_is_quick(const token_constraint *self);
/* The grammar that the next token must fit, or NULL. */
static inline matcher *constraint_grammar(const token_constraint *self) {
    return self->phase == CONSTRAINT_ANSWERING ? self->answer : NULL;
}

/* Moves past an allowed token. Returns whether the reply has to end with it. */
bool constraint_accept(token_constraint *self, bough_token token);
/* See matcher_work and matcher_check. */
long constraint_work(const token_constraint *self);
bool constraint_check(const token_constraint *self, bough_error *error);
