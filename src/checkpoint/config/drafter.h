/* Reads the settings that only drafters have. Errors name the key. */
#pragma once

#include "checkpoint/config/config.h"
#include "checkpoint/config/settings.h"

/* Whether config.json is a drafter's, of any kind. If so, its layers' sizes are in *backbone. */
bool drafter_find_backbone(const json *root, settings *backbone);
bool drafter_check_class(const json *root, bough_error *error);

/* Each completes a config whose sizes and kinds of layer have been read. */
bool drafter_from_json(const json *root, model_config *config, bough_error *error);
bool drafter_from_gguf(const settings *from, const tensor_index *stored, model_config *config,
                       bough_error *error);
/* Turns a model's config into that of its MTP head. */
void drafter_from_trunk(model_config *config);

/* If a block drafter maps the rows of its output head to tokens, this sets draft.scored and
 * *tokens, which the caller frees even on failure. Otherwise it sets the layout so that any stored
 * head is ignored. Errors name the file. */
bool drafter_read_tokens(const tensor_index *stored, model_config *config, model_layout *layout,
                         bough_token **tokens, bough_error *error);
