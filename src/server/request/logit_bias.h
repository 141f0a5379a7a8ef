/* The request fields that favour or ban tokens: "logit_bias" and "allowed_token_ids". */
#pragma once

#include "base/json.h"

/* Sets the settings' logit_bias, which the caller frees, on failure too. */
bool logit_bias_read(const json *body, const bough_model *model, bough_sampling *out,
                     bough_error *error);
