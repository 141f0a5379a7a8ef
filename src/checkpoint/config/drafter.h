/* The parts of a drafter's config that come from its model's, or from its tensors. */
#pragma once

#include "checkpoint/config/config.h"

/* Turns a model's config into that of its MTP head. */
void drafter_from_trunk(model_config *config);

/* If a block drafter maps the rows of its output head to tokens, this sets draft.scored and
 * *tokens, which the caller frees even on failure. Otherwise it sets the layout so that any stored
 * head is ignored. Errors name the file. */
bool drafter_read_tokens(const tensor_index *stored, model_config *config, model_layout *layout,
                         bough_token **tokens, bough_error *error);
