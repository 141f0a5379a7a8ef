/* What the engine needs, beside a drafter's plan, to read its logits. No back end sees this. */
#pragma once

#include "plan/step.h"

typedef struct {
    int gap_start, gap_rows; /* the tokens that PASS_SHORTLIST leaves out; there may be none */
    /* On the host; any may be 0. Token b after token a gains before[a] . after[b], where `after`
     * has a row for each logit. With a selector, each term is also multiplied by the row's TAPS. */
    weight_id before, after;
    /* sigmoid(confidence . [TAPS; before[a]] + bias) is the chance that a row's guess is kept.
     * The vector may end after TAPS. */
    weight_id confidence, confidence_bias;
} draft_heads;
