/* What a model's files say about generating: sampling defaults, stop tokens and chat templates. */
#pragma once

#include "base/json.h"
#include "checkpoint/checkpoint.h"

/* `config` is the folder's config.json. Errors name the file. */
bool generation_from_folder(const char *folder, const json *config, int vocabulary,
                            text_config *out, bough_error *error);
/* Errors name the key. */
bool generation_from_gguf(const gguf *metadata, int vocabulary, text_config *out,
                          bough_error *error);
/* Call it even if reading failed. */
void generation_free(text_config *text);
