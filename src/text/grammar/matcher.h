/* Follows one reply through a grammar, token by token, and computes the mask of allowed tokens.
 * Only matcher_new allocates. */
#pragma once

#include "text/grammar/grammar.h"
#include "text/grammar/lexicon.h"

/* The steps that a matcher may take between one token and the next. If a schema has so many
 * alternatives that trying tokens uses these up, the matcher stops trying multi-byte tokens at that
 * position. It then allows the tokens that it has already approved, and every single byte that
 * fits, so each valid text can still be written. Single bytes, and the token that is picked, draw
 * on the reserve. */
enum { MAX_MATCHER_WORK = 30000000, MATCHER_RESERVE = 4 * MAX_MATCHER_WORK };

typedef struct matcher matcher;
typedef struct forecast forecast;

/* Keeps a reference to the grammar, which is finished, and borrows the lexicon. */
matcher *matcher_new(const grammar *rules, const lexicon *words, bough_error *error);
void matcher_free(matcher *self);
void matcher_restart(matcher *self);

/* A token that ends a reply is allowed where the grammar is complete. */
bool matcher_allows(matcher *self, bough_token token);
/* The same for every token at once: allowed[tokenizer_size] becomes 0 or 1. */
void matcher_mask(matcher *self, uint8_t *allowed);
/* Whether matcher_mask can allow most tokens without trying each, as inside an ordinary string. */
bool matcher_mask_is_quick(const matcher *self);
/* Moves past a token. False, with nothing changed, if it is not allowed. */
bool matcher_accept(matcher *self, bough_token token);
/* Whether the grammar is complete and nothing can be added. */
bool matcher_exhausted(const matcher *self);
/* What is likely to come next. It changes the result of no other call. */
void matcher_forecast(matcher *self, forecast *out);

/* The steps that it has taken so far. */
long matcher_work(const matcher *self);
/* Fails once the text has had more parses than there is memory or time for. From then on, the
 * results of the calls above are invalid. */
bool matcher_check(const matcher *self, bough_error *error);
