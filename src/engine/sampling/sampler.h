/* Picks the next token, as a pure function of logits, settings, token path and seed.
 * docs/reference/api.md gives the definition. */
#pragma once

#include "engine/sampling/constraint.h"
#include "engine/sampling/scores.h"

/* Scratch space for one thread; nothing carries over from one pick to the next. */
typedef struct {
    const token_list *unused, *stops; /* borrowed, as in bough_model */
    scores row;
    scored_token *ranked; /* [vocabulary] */
    int *counts;          /* [vocabulary]; all zero between picks */
    uint8_t *allowed; /* [the row's blocks * SCORE_BLOCK]; always zero past the tokenizer's end */
} sampler;

typedef struct {
    bough_logprob chosen; /* its logprob is 0 unless the options ask for logprobs */
    bough_logprob top[BOUGH_MAX_TOP_LOGPROBS];
    int top_count;
} sampled;

/* Close it after a failure too. */
bool sampler_open(sampler *picker, int vocabulary, const token_list *unused,
                  const token_list *stops, bough_error *error);
void sampler_close(sampler *picker);

/* `path` is the prompt and the reply so far, and the logits are for the token after it. The options
 * must have been checked. `constraint` may be NULL, and is not advanced. Allocates nothing. */
bool sampler_pick(sampler *picker, const float *logits, const bough_request_options *options,
                  token_constraint *constraint, const bough_token *path, int length, sampled *out,
                  bough_error *error);
/* Computes the logprobs for a given token, without sampling. */
bool sampler_score(sampler *picker, const float *logits, bough_token token, int top_count,
                   sampled *out, bough_error *error);

/* The Gumbel noise that sampling adds to logit / temperature for this token at this position. */
double sampler_noise(uint64_t seed, int position, bough_token token);
