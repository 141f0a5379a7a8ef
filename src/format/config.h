/* A model's shape, from config.json or from GGUF metadata. Errors name the key, not the file. */
#pragma once

#include "base/json.h"
#include "format/family.h"
#include "format/store.h"

/* *tied: the head is the embedding table, whatever else is stored. */
bool config_from_json(const json *root, model_config *out, bool *tied, bough_error *error);

const family *config_gguf_family(const gguf *metadata, bough_error *error);
bool config_from_gguf(const gguf *metadata, const family *kind, const store *stored,
                      model_config *out, bough_error *error);
