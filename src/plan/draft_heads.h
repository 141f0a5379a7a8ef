/* What the engine needs, beside a drafter's plan, to read its logits. No back end sees this. */
#pragma once

#include "plan/step.h"

typedef struct {
    int gap_start, gap_rows; /* the tokens that PASS_SHORTLIST leaves out; there may be none */
    /* These stay on the host, and either may be 0. The logit of token b after token a gains
     * before[a] . after[b], where `after` has a row for each logit. With a selector, each term of
     * that product is also multiplied by the row's HIDDEN_STATES. */
    weight_id before, after;
    /* sigmoid(confidence . [HIDDEN_STATES; before[a]] + bias) is the probability that a row's draft
     * is accepted. The vector may end after HIDDEN_STATES. */
    weight_id confidence, confidence_bias;
} draft_heads;
