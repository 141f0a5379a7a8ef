/* From a drafter's logits to its candidates. */
#pragma once

#include "engine/sampling/scores.h"
#include "engine/speculative/drafter.h"

/* `row` is scratch of the logits' width, and token i is logit i. Logits that are not finite give
 * no candidates. */
void candidates_from_logits(scores *row, const float *logits, candidates *out);
